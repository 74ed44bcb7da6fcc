#pragma once

#include <memory>
#include <unordered_map>

#include "proto/protocol.h"
#include "proto/worker.pb.h"
#include "worker/agent/core/local_queue.h"
#include "worker/peer.h"
#include "worker/supervisor_message.h"
#include "worker/worker_watch.h"

namespace pilot {

/// The agent's links to its supervisor, its workers, and the workers of guests.
class WorkerPool {
public:
    using Index = node::WorkerIndex;

    struct Handlers {
        std::function<void(Index, wire::FromWorker&)> on_message;
        /// Its link has closed. Its processes may still be there.
        std::function<void(Index)> on_silence;
        /// Nothing of its processes is left. One of the node's own workers has been replaced.
        std::function<void(Index, const WorkerWatch&)> on_gone;
        std::function<void()> on_supervisor_gone;
    };

    /// Returns once the supervisor has handed over all `size` workers.
    WorkerPool(EventLoop& loop, Fd supervisor, Index size, Handlers handlers);

    pid_t pid_of(Index index) const { return members_.at(index)->pid; }
    /// A worker for one guest.
    Index hire();
    /// Lets such a worker go if it has not been given its guest.
    void dismiss(Index index);
    /// The socket of a new PMIx server.
    Fd start_pmix_server();

    /// It goes out with the next flush().
    void run(Index index, wire::ToWorker::Run run,
             const std::shared_ptr<const wire::JobDefinition>& job);
    void flush();
    void interrupt(Index index, const wire::AttemptId& id, wire::Outcome::Interruption cause,
                   const std::string& reason);
    /// Between TERM and KILL, for the interruptions that follow.
    void set_grace(Duration grace) { grace_ = grace; }
    /// To a worker that is gone, nothing is sent.
    void send(Index index, const wire::ToWorker& message);

    /// Listens again to those that have been heard, and that `may_speak`. The others wait.
    void listen(const std::function<bool(Index)>& may_speak);
    /// To be called each second.
    void kill_stuck_workers(const SharedArray<WorkerStatus>& statuses, Time now);

private:
    struct Member {
        Member(EventLoop& loop, Fd socket, pid_t process)
            : peer(loop, std::move(socket)), pid(process) {}

        Peer peer;
        pid_t pid;
        // What it knows. A job that is retried is defined afresh, with other paths for its input.
        std::weak_ptr<const wire::JobDefinition> job;
        std::string context;
        WorkerWatch watch;
    };

    void enlist(Index index, Fd socket, pid_t pid);
    Fd request_helper(SupervisorMessage::Kind kind, Index index);
    void watch_supervisor();
    void hear(Index index);

    EventLoop& loop_;
    Fd supervisor_;
    EventLoop::Watch supervisor_watch_{loop_, supervisor_.get()};
    std::unordered_map<Index, std::unique_ptr<Member>> members_;
    Index size_;
    Index next_helper_;
    Duration grace_ = kKillGrace;
    Handlers handlers_;
    std::vector<Index> unflushed_;
    std::vector<Index> heard_;
};

}  // namespace pilot
