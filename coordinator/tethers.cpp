#include "coordinator/tethers.h"

#include "coordinator/journal/forget.h"
#include "coordinator/journal/jobs.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

// How long each has to come back.
constexpr Duration kGuestPatience = 3s;
constexpr Duration kOwnerPatience = 10s;
constexpr Duration kGuestPatienceAtRestart = 20s;
constexpr Duration kOwnerPatienceAtRestart = 60s;

}  // namespace

void Tethers::tie(JobId job, const wire::JobSpec& spec, const Route& route, Time now) {
    if (spec.has_visit())
        of_guests_[job] = {
            route, now + (route.empty() ? kGuestPatienceAtRestart : kGuestPatience), {job}};
    if (spec.owner() == 0) return;
    of_owners_.try_emplace(spec.owner(), Tether{.breaks_at = now + kOwnerPatienceAtRestart})
        .first->second.jobs.insert(job);
}

void Tethers::note(const Route& route, const wire::Request& request, Time now) {
    if (const std::uint64_t owner =
            std::max(request.events().owner(), request.submit().spec().owner());
        owner != 0) {
        of_owners_[owner].route = route;
        of_owners_[owner].breaks_at = now + kOwnerPatience;
    }
    if (request.has_output() && request.selectors_size() == 1 &&
        request.selectors(0).first() >= kFirstGuestJob)
        of_guests_[request.selectors(0).first()] = {
            route, now + kGuestPatience, {request.selectors(0).first()}};
}

void Tethers::tick(Time now) {
    for (auto next = of_guests_.begin(); next != of_guests_.end();) {
        pull(next->second, kGuestPatience, now);
        next = next->second.jobs.empty() ? of_guests_.erase(next) : std::next(next);
    }
    for (auto next = of_owners_.begin(); next != of_owners_.end();) {
        if (!pull(next->second, kOwnerPatience, now)) {
            ++next;
            continue;
        }
        services_.journal.post(
            [&thread = services_.journal, owner = next->first](Journal& journal) {
                return forget_in_steps(thread, Forgetting(jobs_of(journal, owner)))(journal);
            });
        next = of_owners_.erase(next);
    }
}

void Tethers::cancel_calls() {
    for (const auto& [owner, tether] : of_owners_) {
        for (const JobId job : tether.jobs)
            services_.dispatcher.cancel(job, Range::everything(), core::CancelCause::kUser);
    }
}

std::set<std::uint64_t> Tethers::owners_besides(const Route& route) const {
    std::set<std::uint64_t> owners;
    for (const auto& [owner, tether] : of_owners_) {
        if (tether.route != route) owners.insert(owner);
    }
    return owners;
}

bool Tethers::pull(Tether& tether, Duration patience, Time now) {
    wire::Reply probe;  // to no request, so the client ignores it
    probe.set_id(kNoRequest);
    if (!tether.route.empty() &&
        services_.gateway.listener().send(tether.route, probe.SerializeAsString()))
        tether.breaks_at = now + patience;
    std::erase_if(tether.jobs, [&](JobId job) {
        return services_.dispatcher.jobs_within(Range::of(job)).empty();
    });
    if (now < tether.breaks_at) return false;
    for (const JobId job : tether.jobs)
        services_.dispatcher.cancel(job, Range::everything(), core::CancelCause::kUser);
    return tether.jobs.empty();
}

}  // namespace pilot
