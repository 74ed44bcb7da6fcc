#pragma once

#include <string>
#include <vector>

#include "common/block_news.h"
#include "common/command.h"
#include "common/file.h"

namespace pilot {

/// Where a scheduler's commands run. Calls block, for a bounded time.
class Host {
public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    /// What commands would inherit from the user who asked for the block.
    virtual const Environment& environment() const = 0;
    /// A program that cannot be started is a result like any other.
    virtual CommandResult run(const std::vector<std::string>& argv,
                              const Environment& environment) = 0;

    /// Starts a process that outlives us, and returns a handle that no other will ever have.
    virtual std::string start(const std::vector<std::string>& argv, const Path& log) = 0;
    virtual Sighting::State look_for(const std::string& handle) = 0;
    virtual void terminate(const std::string& handle) = 0;
};

/// This machine.
class LocalHost final : public Host {
public:
    LocalHost(Environment environment, std::string directory)
        : environment_(std::move(environment)), directory_(std::move(directory)) {}

    const Environment& environment() const override { return environment_; }
    CommandResult run(const std::vector<std::string>& argv,
                      const Environment& environment) override;
    std::string start(const std::vector<std::string>& argv, const Path& log) override;
    Sighting::State look_for(const std::string& handle) override;
    void terminate(const std::string& handle) override;

private:
    /// The user's directory may have been deleted since; a block must be cancellable all the same.
    std::string usable_directory() const;

    Environment environment_;
    std::string directory_;
};

}  // namespace pilot
