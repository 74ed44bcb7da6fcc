#include "worker/crew.h"

#include "proto/protocol.h"

namespace pilot {

void Crew::enlist(WorkerHandle worker) {
    const Index index = worker.index;
    std::unique_ptr<Member>& member = members_.at(index);
    while (member && !member->is_gone) hear(index);
    member = std::make_unique<Member>(loop_, std::move(worker));
    heard_.push_back(index);
}

void Crew::run(const node::Assignment& assignment, const wire::JobDefinition& job) {
    const auto& [index, task] = assignment;
    Member& member = *members_.at(index);
    wire::ToWorker message;
    if (std::exchange(member.job, job.id()) != job.id()) *message.mutable_job() = job;
    wire::ToWorker::Run& run = *message.mutable_run();
    set_attempt(*run.mutable_id(), task.id, task.attempt);
    run.set_number(task.number);
    run.set_line(task.line);
    member.link.send(message);
    flush(index);
}

void Crew::interrupt(const std::vector<node::Assignment>& assignments,
                     wire::Outcome::Interruption cause, const std::string& reason) {
    wire::ToWorker message;
    message.mutable_interrupt()->set_cause(cause);
    message.mutable_interrupt()->set_reason(reason);
    for (const auto& [index, task] : assignments) {
        set_attempt(*message.mutable_interrupt()->mutable_id(), task.id, task.attempt);
        members_.at(index)->link.send(message);
        flush(index);
    }
}

void Crew::listen() {
    for (const Index index : heard_) {
        if (!members_[index]->is_gone)
            members_[index]->watch.when_readable([this, index] { hear(index); });
    }
    heard_.clear();
}

void Crew::hear(Index index) {
    Member& member = *members_[index];
    member.is_gone = !member.link.fill();
    for (wire::FromWorker message; member.link.take(message);) handlers_.on_message(index, message);
    if (member.is_gone) handlers_.on_gone(index);
    heard_.push_back(index);
}

void Crew::flush(Index index) {
    Member& member = *members_[index];
    member.link.flush();
    if (member.link.is_backed_up()) member.watch.when_writable([this, index] { flush(index); });
}

}  // namespace pilot
