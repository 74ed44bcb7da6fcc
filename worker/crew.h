#pragma once

#include <memory>

#include "common/event_loop.h"
#include "proto/worker.pb.h"
#include "worker/core/roster.h"
#include "worker/link.h"

namespace pilot {

/// The agent's links to its workers.
class Crew {
public:
    using Index = node::WorkerIndex;

    struct Handlers {
        std::function<void(Index, wire::FromWorker&)> on_message;
        std::function<void(Index)> on_gone;
    };

    Crew(EventLoop& loop, std::size_t size, Handlers handlers)
        : loop_(loop), members_(size), handlers_(std::move(handlers)) {}

    /// Takes a worker on, after hearing out the one that it replaces.
    void enlist(WorkerHandle worker);
    pid_t pid_of(Index index) const { return members_.at(index)->pid; }

    void run(const node::Assignment& assignment, const wire::JobDefinition& job);
    void interrupt(const std::vector<node::Assignment>& assignments,
                   wire::Outcome::Interruption cause, const std::string& reason);

    /// Listens again to those that have been heard. Until then they wait.
    void listen();

private:
    struct Member {
        Member(EventLoop& loop, WorkerHandle worker)
            : pid(worker.pid), link(std::move(worker.socket)), watch(loop, link.descriptor()) {}

        pid_t pid;
        Link link;
        EventLoop::Watch watch;
        JobId job = 0;  // the one that it knows
        bool is_gone = false;
    };

    void hear(Index index);
    void flush(Index index);

    EventLoop& loop_;
    std::vector<std::unique_ptr<Member>> members_;
    Handlers handlers_;
    std::vector<Index> heard_;
};

}  // namespace pilot
