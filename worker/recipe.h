#pragma once

#include "common/ids.h"
#include "common/spawn.h"
#include "proto/worker.pb.h"
#include "worker/node.h"

namespace pilot {

/// A worker's place on its node.
struct Seat {
    const NodeSettings& node;
    std::uint32_t index;
    std::size_t cores;
};

/// How one worker starts the tasks of one job. What they share is worked out once.
class Recipe {
public:
    Recipe(const wire::JobDefinition& job, const Seat& seat);
    Recipe(const Recipe&) = delete;
    Recipe& operator=(const Recipe&) = delete;
    ~Recipe() = default;

    const wire::JobSpec& spec() const { return spec_; }

    /// `stdio` is where the streams go that the job does not send to files. Throws a SpawnError.
    pid_t start(const wire::ToWorker::Run& run, std::array<int, 3> stdio) const;

    /// Empty if the stream is not written to a file.
    Path path_of(wire::Stream stream, const wire::ToWorker::Run& run) const;

private:
    std::vector<std::string> argv_of(const wire::ToWorker::Run& run) const;

    JobId job_;
    wire::JobSpec spec_;
    std::string search_path_;
    std::string packed_environment_;
    std::vector<const char*> environment_;
};

}  // namespace pilot
