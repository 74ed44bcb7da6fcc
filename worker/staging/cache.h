#pragma once

#include <functional>

#include "common/os/file.h"

namespace pilot {

/// Held until it is closed, or its process ends. Different numbers do not wait for each other.
Fd lock_in(const Path& lock_file, std::uint64_t number);

/// The inputs that a node's tasks share. All its processes use it at once; those that were used
/// longest ago make room.
class InputCache {
public:
    InputCache(Path folder, std::uint64_t capacity)
        : folder_(std::move(folder)), capacity_(capacity) {}

    bool can_hold(std::uint64_t size) const { return size <= capacity_; }
    /// Copies the file to `target`, since a task may change what it is given. If it is not here,
    /// `fetch` writes it first, and others who want it wait.
    void copy_out(const std::string& key, std::uint64_t size, const Path& target,
                  const std::function<void(const Path&)>& fetch) const;

private:
    void admit(const Path& file, const std::string& key, std::uint64_t size) const;
    /// Returns how much is left.
    std::uint64_t evict_down_to(std::uint64_t size) const;

    Path folder_;
    std::uint64_t capacity_;
};

}  // namespace pilot
