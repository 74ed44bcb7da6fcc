#pragma once

#include "common/ids.h"
#include "common/spawn.h"
#include "proto/worker.pb.h"
#include "worker/lease.h"
#include "worker/node.h"
#include "worker/topology.h"
#include "worker/worker_watch.h"

namespace pilot {

/// A worker's place on its node.
struct Post {
    const NodeSettings& node;
    const Topology& topology;
    const node::Hardware& hardware;
    std::optional<std::uint32_t> index;  // none for a guest's worker
    pid_t supervisor;
    const Lease& lease;
    WorkerStatus& status;
    Time leave_at;  // when the node's tasks are warned of the walltime
};

/// How one worker starts the tasks of one job. What they share is worked out once.
class Recipe {
public:
    using Run = wire::ToWorker::Run;

    Recipe(const wire::JobDefinition& job, std::shared_ptr<const Environment> inherited,
           const Post& post);
    Recipe(const Recipe&) = delete;
    Recipe& operator=(const Recipe&) = delete;
    ~Recipe() = default;

    const wire::JobSpec& spec() const { return spec_; }
    const Post& post() const { return post_; }
    const NodeSettings& node() const { return post_.node; }

    /// Completes `launch`, which holds the descriptors, and starts the process. Throws a
    /// SpawnError.
    pid_t start(const Run& run, Launch& launch) const;

    /// Calls with the same key can be served by one interpreter.
    const std::string& interpreter_key() const { return interpreter_key_; }
    /// What an interpreter is sent: see docs/protocol.md.
    std::string call_of(const Run& run) const;

    /// Empty if the stream is not written to a file.
    Path path_of(wire::Stream stream, const Run& run) const;
    const std::string& directory_of(const Run& run) const;
    /// The job's directory, or the attempt's scratch directory.
    const std::string& base_of(const Run& run) const {
        return run.directory().empty() ? spec_.directory() : run.directory();
    }

private:
    pid_t start(const Run& run, const std::vector<std::string>& argv, Launch& launch) const;
    /// Null for the job's own command.
    const wire::Program* program_of(const Run& run) const;
    std::vector<std::string> argv_of(const Run& run) const;
    Environment environment_of(const wire::Role& role, const wire::Program* program) const;

    const Post& post_;
    JobId job_;
    wire::JobSpec spec_;
    std::shared_ptr<const Environment> inherited_;
    std::string context_;
    // For plain tasks.
    std::string interpreter_key_;
    std::string search_path_;
    std::string packed_environment_;
    std::vector<const char*> environment_;
};

/// Whether the ranks of a subjob all write this stream to one file.
bool ranks_share_file(const wire::JobSpec& spec, wire::Stream stream);

}  // namespace pilot
