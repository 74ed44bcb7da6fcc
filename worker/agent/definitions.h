#pragma once

#include <memory>
#include <unordered_map>

#include "common/model/ids.h"
#include "common/os/file.h"
#include "proto/job.pb.h"
#include "worker/agent/core/local_queue.h"

namespace pilot {

/// The jobs that an agent has been told of. What is large, a job's input or a function, is kept
/// once on the node, in a file that has no name and lives for as long as it is needed.
class Definitions {
public:
    void define(const wire::JobDefinition& definition);
    void undefine(JobId id) { jobs_.erase(id); }
    /// The coordinator then counts on no context being here, and on no job but those that are held.
    void begin_conversation(const node::TaskSets& holdings) {
        contexts_.clear();
        std::erase_if(jobs_, [&](const auto& job) { return !holdings.contains(job.first); });
    }

    const std::shared_ptr<const wire::JobDefinition>& at(JobId id) const { return jobs_.at(id); }

private:
    struct Context {
        std::string environment;
        Fd function;
    };

    std::unordered_map<std::string, std::shared_ptr<const Context>> contexts_;
    std::unordered_map<JobId, std::shared_ptr<const wire::JobDefinition>> jobs_;
};

}  // namespace pilot
