#include "worker/crew.h"

#include <csignal>

#include "common/system.h"

namespace pilot {

Crew::Crew(EventLoop& loop, Fd supervisor, Index size, Handlers handlers)
    : loop_(loop),
      supervisor_(std::move(supervisor)),
      size_(size),
      next_helper_(size),
      handlers_(std::move(handlers)) {
    while (members_.size() < size) {
        auto worker = receive_handover(supervisor_.get());
        if (!worker) fail("the supervisor has died");
        enlist(worker->index, std::move(worker->socket), worker->pid);
    }
    watch_supervisor();
}

Crew::Index Crew::hire() {
    const Index index = next_helper_++;
    enlist(index, request_helper(Handover::Kind::kStartGuestWorker, index), 0);
    return index;
}

void Crew::dismiss(Index index) {
    const auto member = members_.find(index);
    if (member != members_.end() && member->second->context.empty()) member->second->peer.hang_up();
}

Fd Crew::start_pmix_server() {
    return request_helper(Handover::Kind::kStartPmixServer, next_helper_++);
}

void Crew::run(Index index, wire::ToWorker::Run run,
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

void Crew::flush() {
    for (const Index index : unflushed_) {
        if (const auto member = members_.find(index); member != members_.end())
            member->second->peer.flush();
    }
    unflushed_.clear();
}

void Crew::interrupt(Index index, const wire::AttemptId& id, wire::Outcome::Interruption cause,
                     const std::string& reason) {
    wire::ToWorker message;
    *message.mutable_interrupt()->mutable_id() = id;
    message.mutable_interrupt()->set_grace_seconds(to_seconds(grace_));
    message.mutable_interrupt()->set_cause(cause);
    message.mutable_interrupt()->set_reason(reason);
    if (const auto member = members_.find(index); member != members_.end())
        member->second->watch.note_interrupt(message.interrupt(), current_time());
    send(index, message);
}

void Crew::send(Index index, const wire::ToWorker& message) {
    if (const auto member = members_.find(index); member != members_.end())
        member->second->peer.send(message);
}

void Crew::listen(const std::function<bool(Index)>& may_speak) {
    std::erase_if(heard_, [&](Index index) {
        const auto member = members_.find(index);
        if (member == members_.end()) return true;
        if (!may_speak(index)) return false;
        member->second->peer.when_readable([this, index] { hear(index); });
        return true;
    });
}

void Crew::kill_stuck_workers(const SharedArray<WorkerStatus>& statuses, Time now) {
    for (Index index = 0; index < size_; ++index) {
        Member& worker = *members_.at(index);
        if (!worker.peer.is_gone() && worker.watch.check(statuses[index], now))
            ::kill(worker.pid, SIGKILL);
    }
}

void Crew::enlist(Index index, Fd socket, pid_t pid) {
    members_[index] = std::make_unique<Member>(loop_, std::move(socket), pid);
    heard_.push_back(index);
}

Fd Crew::request_helper(Handover::Kind kind, Index index) {
    auto [ours, theirs] = make_socket_pair();
    send_handover(supervisor_.get(), {.kind = kind, .index = index, .socket = std::move(theirs)});
    return std::move(ours);
}

void Crew::watch_supervisor() {
    supervisor_watch_.when_readable([this] {
        auto news = receive_handover(supervisor_.get());
        if (!news) return handlers_.on_supervisor_gone();
        watch_supervisor();
        if (!members_.contains(news->index)) return;  // a PMIx server
        while (!members_.at(news->index)->peer.is_gone()) hear(news->index);
        const WorkerWatch watch = members_.at(news->index)->watch;
        members_.erase(news->index);
        if (news->kind == Handover::Kind::kNewWorker)
            enlist(news->index, std::move(news->socket), news->pid);
        handlers_.on_gone(news->index, watch);
    });
}

void Crew::hear(Index index) {
    Peer& peer = members_.at(index)->peer;
    peer.hear<wire::FromWorker>(
        [&](wire::FromWorker& message) { handlers_.on_message(index, message); });
    if (peer.is_gone()) handlers_.on_silence(index);
    heard_.push_back(index);
}

}  // namespace pilot
