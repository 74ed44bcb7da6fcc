#include "worker/agent/worker_pool.h"

#include <csignal>

#include "common/os/system.h"

namespace pilot {

WorkerPool::WorkerPool(EventLoop& loop, Fd supervisor, Index size, Handlers handlers)
    : loop_(loop),
      supervisor_(std::move(supervisor)),
      size_(size),
      next_helper_(size),
      handlers_(std::move(handlers)) {
    while (members_.size() < size) {
        auto worker = receive_supervisor_message(supervisor_.get());
        if (!worker) fail("the supervisor has died");
        enlist(worker->index, std::move(worker->socket), worker->pid);
    }
    watch_supervisor();
}

WorkerPool::Index WorkerPool::hire() {
    const Index index = next_helper_++;
    enlist(index, request_helper(SupervisorMessage::Kind::kStartGuestWorker, index), 0);
    return index;
}

void WorkerPool::dismiss(Index index) {
    const auto member = members_.find(index);
    if (member != members_.end() && member->second->context.empty()) member->second->peer.hang_up();
}

Fd WorkerPool::start_pmix_server() {
    return request_helper(SupervisorMessage::Kind::kStartPmixServer, next_helper_++);
}

void WorkerPool::run(Index index, wire::ToWorker::Run run,
                     const std::shared_ptr<const wire::JobDefinition>& job) {
    const auto member = members_.find(index);
    if (member == members_.end()) return;
    wire::ToWorker message;
    if (Member& worker = *member->second; worker.job.lock() != job) {
        *message.mutable_job() = *job;
        if (worker.context == job->context()) message.mutable_job()->clear_environment();
        worker.job = job;
        worker.context = job->context();
    }
    *message.mutable_run() = std::move(run);
    member->second->peer.add(message);
    unflushed_.push_back(index);
}

void WorkerPool::flush() {
    for (const Index index : unflushed_) {
        if (const auto member = members_.find(index); member != members_.end())
            member->second->peer.flush();
    }
    unflushed_.clear();
}

void WorkerPool::interrupt(Index index, const wire::AttemptId& id,
                           wire::Outcome::Interruption cause, const std::string& reason) {
    wire::ToWorker message;
    *message.mutable_interrupt()->mutable_id() = id;
    message.mutable_interrupt()->set_grace_seconds(to_seconds(grace_));
    message.mutable_interrupt()->set_cause(cause);
    message.mutable_interrupt()->set_reason(reason);
    if (const auto member = members_.find(index); member != members_.end())
        member->second->watch.note_interrupt(message.interrupt(), current_time());
    send(index, message);
}

void WorkerPool::send(Index index, const wire::ToWorker& message) {
    if (const auto member = members_.find(index); member != members_.end())
        member->second->peer.send(message);
}

void WorkerPool::listen(const std::function<bool(Index)>& may_speak) {
    std::erase_if(heard_, [&](Index index) {
        const auto member = members_.find(index);
        if (member == members_.end()) return true;
        if (!may_speak(index)) return false;
        member->second->peer.when_readable([this, index] { hear(index); });
        return true;
    });
}

void WorkerPool::kill_stuck_workers(const SharedArray<WorkerStatus>& statuses, Time now) {
    for (Index index = 0; index < size_; ++index) {
        Member& worker = *members_.at(index);
        if (!worker.peer.is_gone() && worker.watch.check(statuses[index], now))
            ::kill(worker.pid, SIGKILL);
    }
}

void WorkerPool::enlist(Index index, Fd socket, pid_t pid) {
    members_[index] = std::make_unique<Member>(loop_, std::move(socket), pid);
    heard_.push_back(index);
}

Fd WorkerPool::request_helper(SupervisorMessage::Kind kind, Index index) {
    auto [ours, theirs] = make_socket_pair();
    send_supervisor_message(supervisor_.get(),
                            {.kind = kind, .index = index, .socket = std::move(theirs)});
    return std::move(ours);
}

void WorkerPool::watch_supervisor() {
    supervisor_watch_.when_readable([this] {
        auto update = receive_supervisor_message(supervisor_.get());
        if (!update) return handlers_.on_supervisor_gone();
        watch_supervisor();
        if (!members_.contains(update->index)) return;  // a PMIx server
        while (!members_.at(update->index)->peer.is_gone()) hear(update->index);
        const WorkerWatch watch = members_.at(update->index)->watch;
        members_.erase(update->index);
        if (update->kind == SupervisorMessage::Kind::kNewWorker)
            enlist(update->index, std::move(update->socket), update->pid);
        handlers_.on_gone(update->index, watch);
    });
}

void WorkerPool::hear(Index index) {
    Peer& peer = members_.at(index)->peer;
    peer.hear<wire::FromWorker>(
        [&](wire::FromWorker& message) { handlers_.on_message(index, message); });
    if (peer.is_gone()) handlers_.on_silence(index);
    heard_.push_back(index);
}

}  // namespace pilot
