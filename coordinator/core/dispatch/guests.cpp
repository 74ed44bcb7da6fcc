// Guests are processes that join what is there, and book nothing: a command on a node, or what a
// launcher starts on the workers of its own subjob. They never wait: one that has no place fails.
#include <algorithm>
#include <numeric>

#include "common/error.h"
#include "common/text.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/placement/layout.h"

namespace pilot::core {
namespace {

/// Launchers may shorten a host's name to its first label, or know it by more.
bool names_host(std::string_view asked, std::string_view name) {
    return split(asked, '.').front() == name || asked == split(name, '.').front();
}

}  // namespace

void Dispatcher::place_guests(Time now) {
    while (const auto next = guest_queue_.head_after(std::nullopt)) {
        const TaskId task{next->job, guest_queue_.front(*next).value()};
        try {
            launch(task, seat_guest(jobs_.at(task.job).rules), now);
        } catch (const Error& error) {
            guest_queue_.extract(next->priority, task.job, Range::of(task.position));
            conclude(0, task, {.interruption = Interruption::kFault, .reason = error.what()},
                     false);
        }
    }
}

std::vector<Gang::Part> Dispatcher::seat_guest(const JobRules& rules) const {
    const Visit& visit = rules.visit.value();
    std::vector<NodeId> candidates;
    if (visit.host) {
        const Gang* const host = gang_of(*visit.host);
        if (host == nullptr || host->attempt != visit.attempt || host->is_decided())
            fail("the subjob that it belongs to has ended");
        if (visit.node.empty()) return borrow_seats(rules.shape, *visit.host);
        for (const Gang::Part& part : host->parts) candidates.push_back(part.node);
    } else {
        for (const auto& [block, index] : blocks_) {
            for (const auto& [name, id] : index.members()) candidates.push_back(id);
        }
    }
    const auto name_of = [&](NodeId id) -> const std::string& { return nodes_.at(id).traits.name; };
    auto found = std::ranges::find(candidates, visit.node, name_of);
    if (found == candidates.end())
        found = std::ranges::find_if(
            candidates, [&](NodeId id) { return names_host(visit.node, name_of(id)); });
    if (found == candidates.end()) {
        fail("'{}' is not a node of {}", visit.node,
             visit.host ? "this subjob; $PILOT_HOSTFILE lists them"
                        : "this pilot; `pilot workers` lists them");
    }
    return {{.node = *found, .ranks = 1}};
}

std::vector<Gang::Part> Dispatcher::borrow_seats(const Shape& shape, TaskId host_task) const {
    const Gang& host = *gang_of(host_task);
    // How many of the host's other guests sit on each seat.
    std::vector<std::vector<std::uint32_t>> use;
    std::vector<std::uint64_t> all;
    std::vector<std::uint64_t> unused;
    for (const Gang::Part& part : host.parts) {
        std::vector<std::uint32_t>& seats = use.emplace_back(part.ranks);
        for (const TaskId task : nodes_.at(part.node).parts) {
            const auto& visit = jobs_.at(task.job).rules.visit;
            if (!visit || visit->host != host_task) continue;
            const Gang& guest = *gang_of(task);
            for (const std::uint32_t seat : guest.parts[guest.part_on(part.node).value()].seats)
                ++seats.at(seat);
        }
        all.push_back(part.ranks);
        unused.push_back(static_cast<std::uint64_t>(std::ranges::count(seats, 0)));
    }
    std::vector<std::uint32_t> ranks = lay_out(shape, unused);
    if (ranks.empty()) ranks = lay_out(shape, all);
    if (ranks.empty())
        fail("its ranks do not fit the subjob, which has {} on {}", counted(host.size(), "rank"),
             counted(host.parts.size(), "node"));

    std::vector<Gang::Part> parts;
    for (std::size_t index = 0; index < ranks.size(); ++index) {
        if (ranks[index] == 0) continue;
        std::vector<std::uint32_t> seats(use[index].size());
        std::iota(seats.begin(), seats.end(), 0);
        std::ranges::stable_sort(seats, {}, [&](std::uint32_t seat) { return use[index][seat]; });
        seats.resize(ranks[index]);
        parts.push_back(
            {.node = host.parts[index].node, .ranks = ranks[index], .seats = std::move(seats)});
    }
    return parts;
}

}  // namespace pilot::core
