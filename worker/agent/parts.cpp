#include "worker/agent/parts.h"

#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr const char* kHostHasEnded = "the subjob that it belongs to has ended";

node::Seat joined(const std::vector<node::Seat>& seats) {
    node::Seat all;
    for (const node::Seat& seat : seats) {
        all.workers.insert(seat.workers.begin(), seat.workers.end());
        all.gpus.insert(seat.gpus.begin(), seat.gpus.end());
    }
    return all;
}

node::Seat whole_node(const node::Hardware& hardware) {
    node::Seat all;
    for (std::uint32_t worker = 0; worker < hardware.workers.size(); ++worker)
        all.workers.insert(worker);
    for (std::uint32_t gpu = 0; gpu < hardware.gpus.size(); ++gpu) all.gpus.insert(gpu);
    return all;
}

}  // namespace

Parts::Parts(const NodeSettings& settings, const node::Hardware& hardware, EventLoop& loop,
             node::LocalQueue& local_queue, WorkerPool& worker_pool,
             CoordinatorLink& coordinator_link)
    : context_{settings, hardware, worker_pool, coordinator_link,
               [this, &loop] {
                   if (!pmix_ || pmix_->is_spent())
                       pmix_ = std::make_shared<PmixLink>(loop,
                                                          context_.worker_pool.start_pmix_server());
                   return pmix_;
               }},
      local_queue_(local_queue),
      free_gpus_(whole_node(hardware).gpus) {}

void Parts::launch(std::shared_ptr<const wire::JobDefinition> job,
                   const wire::Order::Launch& order) {
    const TaskId task{order.task().job(), order.task().first_position()};
    Entry& entry = entries_[task];
    entry.part = std::make_unique<Part>(context_, std::move(job), order);
    if (closing_) {
        entry.part->interrupt(closing_->first, closing_->second);
    } else if (entry.part->spec().has_visit()) {
        seat_guest(entry);
    } else if (!waiting_.empty() || !seat(task)) {
        waiting_.push_back(task);
    }
}

void Parts::cancel(const wire::TaskRange& tasks) {
    const auto end = entries_.lower_bound({tasks.job(), tasks.end()});
    for (auto entry = entries_.lower_bound({tasks.job(), tasks.begin()}); entry != end; ++entry) {
        entry->second.part->interrupt(wire::Outcome::CANCELLED, "it was cancelled");
    }
}

void Parts::signal(const wire::Order::Signal& order) {
    for (const auto& [task, entry] : entries_) {
        const wire::Visit& visit = entry.part->spec().visit();
        if (holds(order.tasks(), visit.has_host() ? task_of(visit.host()) : task))
            entry.part->signal(order.number());
    }
}

void Parts::feed(const wire::Input& input) {
    if (const auto entry = entries_.find({input.job(), 0}); entry != entries_.end())
        entry->second.part->feed(input);
}

void Parts::receive(const wire::Exchange& exchange) {
    if (const Entry* const entry = find(exchange.id())) entry->part->receive(exchange);
}

void Parts::repeat_exchanges() const {
    for (const auto& [task, entry] : entries_) entry.part->repeat_exchanges();
}

void Parts::close(wire::Outcome::Interruption cause, const std::string& reason) {
    closing_.emplace(cause, reason);
    for (const auto& [task, entry] : entries_) entry.part->interrupt(cause, reason);
}

bool Parts::hear(WorkerPool::Index worker, wire::FromWorker& update) {
    const auto duty = duties_.find(worker);
    if (duty != duties_.end())
        entries_.at(duty->second.task).part->hear(duty->second.local, update);
    return duty != duties_.end() || guests_.contains(worker);
}

void Parts::worker_gone(WorkerPool::Index worker,
                        const std::function<wire::Outcome(const wire::AttemptId&)>& outcome_of) {
    if (const auto duty = duties_.extract(worker)) {
        Part& part = *entries_.at(duty.mapped().task).part;
        part.worker_gone(duty.mapped().local, outcome_of(part.id()));
    }
    const auto guest = guests_.extract(worker);
    if (guest && guest.mapped().host) entries_.at(*guest.mapped().host).guests.erase(worker);
}

void Parts::advance(Time now) {
    next_due_ = kNever;
    for (auto next = entries_.begin(); next != entries_.end();) {
        Entry& entry = next->second;
        next_due_ = std::min(next_due_, entry.part->advance(now));
        if (entry.part->is_ending() && !std::exchange(entry.has_dismissed_guests, true))
            dismiss_guests(entry);
        if (!entry.part->is_finished() || !entry.guests.empty()) {
            ++next;
            continue;
        }
        retire(entry);
        waiting_.remove(next->first);
        next = entries_.erase(next);
    }
    while (!waiting_.empty() && seat(waiting_.front())) waiting_.pop_front();
    local_queue_.pause(!waiting_.empty());
    // A part may have been over as soon as it was seated.
    if (std::ranges::any_of(entries_, [](const auto& entry) {
            return entry.second.part->is_finished() && entry.second.guests.empty();
        }))
        advance(now);
}

void Parts::add_holdings(node::TaskSets& holdings) const {
    for (const auto& [task, entry] : entries_) holdings[task.job].insert(Range::of(task.position));
}

Parts::Entry* Parts::find(const wire::AttemptId& id) {
    const auto entry = entries_.find(task_of(id));
    return entry != entries_.end() && entry->second.part->id().attempt() == id.attempt()
               ? &entry->second
               : nullptr;
}

bool Parts::seat(TaskId task) {
    Entry& entry = entries_.at(task);
    const Part& part = *entry.part;
    const std::vector<node::WorkerIndex> free = local_queue_.free_workers();
    entry.seats =
        node::choose_seats(context_.hardware, {{free.begin(), free.end()}, free_gpus_},
                           {part.subjob().rank_map.local_count(), part.launch().workers_per_rank(),
                            part.spec().shape().gpus()});
    if (entry.seats.empty()) return false;

    const node::Seat all = joined(entry.seats);
    wire::Seated& seated = *context_.coordinator_link.outbox().draft().add_seated();
    *seated.mutable_id() = part.id();
    seated.mutable_workers()->Add(all.workers.begin(), all.workers.end());
    for (const node::WorkerIndex worker : all.workers) local_queue_.book(worker);
    for (const std::uint32_t gpu : all.gpus) free_gpus_.erase(gpu);

    std::vector<Part::Place> places;
    if (!part.spec().shape().launcher()) {
        for (const node::Seat& each : entry.seats) places.push_back({*each.workers.begin(), each});
    } else if (part.launch().own_part() == 0) {
        places.push_back({*all.workers.begin(), all});
    }
    start(entry, places, nullptr);
    return true;
}

void Parts::seat_guest(Entry& entry) {
    const wire::Visit& visit = entry.part->spec().visit();
    Entry* const host = visit.has_host() ? find(visit.host()) : nullptr;
    if (visit.has_host() && (host == nullptr || host->part->is_ending()))
        return entry.part->interrupt(wire::Outcome::CANCELLED, kHostHasEnded);
    if (host != nullptr && host->seats.empty())
        return entry.part->interrupt(wire::Outcome::LOST,
                                     "a worker of its subjob was being replaced");
    std::vector<node::Seat> seats;
    for (const std::uint32_t lent : entry.part->launch().seats())
        seats.push_back(host->seats.at(lent));
    if (seats.empty())
        seats.push_back(host != nullptr ? joined(host->seats) : whole_node(context_.hardware));

    std::vector<Part::Place> places;
    for (const node::Seat& each : seats) {
        const WorkerPool::Index worker =
            places.emplace_back(Part::Place{context_.worker_pool.hire(), each}).worker;
        guests_[worker] = {entry.part->id(),
                           host != nullptr ? std::optional(task_of(visit.host())) : std::nullopt};
        if (host != nullptr) host->guests.insert(worker);
    }
    start(entry, places, host != nullptr ? &host->part->subjob() : nullptr);
}

void Parts::start(Entry& entry, const std::vector<Part::Place>& places, const Subjob* host) {
    for (std::uint32_t local = 0; local < places.size(); ++local)
        duties_[places[local].worker] = {task_of(entry.part->id()), local};
    entry.part->start(places, host);
}

void Parts::dismiss_guests(Entry& host) {
    for (const WorkerPool::Index worker : host.guests) {
        const wire::AttemptId& id = guests_.at(worker).id;
        if (const Entry* const guest = find(id))
            guest->part->interrupt(wire::Outcome::CANCELLED, kHostHasEnded);
        context_.worker_pool.interrupt(worker, id, wire::Outcome::CANCELLED,
                                       kHostHasEnded);  // what lingers
    }
}

void Parts::retire(Entry& entry) {
    const TaskId task = task_of(entry.part->id());
    context_.coordinator_link.outbox().add_ended(entry.part->result());
    context_.coordinator_link.outbox().flush_soon();
    std::erase_if(duties_, [&](const auto& duty) {
        if (duty.second.task != task) return false;
        // One that was never given its guest would wait for it for ever.
        if (guests_.contains(duty.first)) context_.worker_pool.dismiss(duty.first);
        return true;
    });
    const node::Seat all = joined(entry.seats);
    for (const node::WorkerIndex worker : all.workers) local_queue_.release(worker);
    free_gpus_.insert(all.gpus.begin(), all.gpus.end());
}

}  // namespace pilot
