#include "coordinator/clients/client_leases.h"

#include "coordinator/journal/forget.h"
#include "coordinator/journal/jobs.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

// How long each has to come back.
constexpr Duration kGuestTimeout = 3s;
constexpr Duration kOwnerTimeout = 10s;
constexpr Duration kGuestTimeoutAtRestart = 20s;
constexpr Duration kOwnerTimeoutAtRestart = 60s;

}  // namespace

void ClientLeases::tie(JobId job, const wire::JobSpec& spec, const Route& route, Time now) {
    if (spec.has_visit())
        of_guests_[job] = {
            route, now + (route.empty() ? kGuestTimeoutAtRestart : kGuestTimeout), {job}};
    if (spec.owner() == 0) return;
    of_owners_.try_emplace(spec.owner(), ClientLease{.breaks_at = now + kOwnerTimeoutAtRestart})
        .first->second.jobs.insert(job);
}

void ClientLeases::note(const Route& route, const wire::Request& request, Time now) {
    if (const std::uint64_t owner =
            std::max(request.events().owner(), request.submit().spec().owner());
        owner != 0) {
        of_owners_[owner].route = route;
        of_owners_[owner].breaks_at = now + kOwnerTimeout;
    }
    if (request.has_output() && request.selectors_size() == 1 &&
        request.selectors(0).first() >= kFirstGuestJob)
        of_guests_[request.selectors(0).first()] = {
            route, now + kGuestTimeout, {request.selectors(0).first()}};
}

void ClientLeases::tick(Time now) {
    for (auto next = of_guests_.begin(); next != of_guests_.end();) {
        pull(next->second, kGuestTimeout, now);
        next = next->second.jobs.empty() ? of_guests_.erase(next) : std::next(next);
    }
    for (auto next = of_owners_.begin(); next != of_owners_.end();) {
        if (!pull(next->second, kOwnerTimeout, now)) {
            ++next;
            continue;
        }
        journal_.post([&thread = journal_, owner = next->first](Journal& journal) {
            return forget_in_steps(thread, Forgetting(jobs_of(journal, owner)))(journal);
        });
        next = of_owners_.erase(next);
    }
}

void ClientLeases::cancel_calls() {
    for (const auto& [owner, client_lease] : of_owners_) {
        for (const JobId job : client_lease.jobs)
            dispatcher_.cancel(job, Range::everything(), core::CancelCause::kUser);
    }
}

std::set<std::uint64_t> ClientLeases::owners_besides(const Route& route) const {
    std::set<std::uint64_t> owners;
    for (const auto& [owner, client_lease] : of_owners_) {
        if (client_lease.route != route) owners.insert(owner);
    }
    return owners;
}

bool ClientLeases::pull(ClientLease& client_lease, Duration timeout, Time now) {
    wire::Reply probe;  // to no request, so the client ignores it
    probe.set_id(kNoRequest);
    if (!client_lease.route.empty() &&
        endpoint_.listener().send(client_lease.route, probe.SerializeAsString()))
        client_lease.breaks_at = now + timeout;
    std::erase_if(client_lease.jobs,
                  [&](JobId job) { return dispatcher_.jobs_within(Range::of(job)).empty(); });
    if (now < client_lease.breaks_at) return false;
    for (const JobId job : client_lease.jobs)
        dispatcher_.cancel(job, Range::everything(), core::CancelCause::kUser);
    return client_lease.jobs.empty();
}

}  // namespace pilot
