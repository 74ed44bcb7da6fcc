#include "bootstrap/scheduler.h"

#include <array>

#include "common/text.h"

namespace pilot {

namespace {

auto all_schedulers() {
    return std::array{&local_scheduler(),  &slurm_scheduler(), &pbs_scheduler(),
                      &torque_scheduler(), &sge_scheduler(),   &lsf_scheduler(),
                      &condor_scheduler(), &flux_scheduler(),  &gram_scheduler(),
                      &ssh_scheduler(),    &manual_scheduler()};
}

}  // namespace

Words scheduler_names() {
    Words names;
    for (const Scheduler* scheduler : all_schedulers()) names.emplace_back(scheduler->name());
    return names;
}

const Scheduler& find_scheduler(std::string_view name) {
    for (const Scheduler* scheduler : all_schedulers()) {
        if (scheduler->name() == name) return *scheduler;
    }
    fail("there is no scheduler '{}'; choose from: {}", name, join(scheduler_names(), ", "));
}

// Flux and HTCondor are often run inside the jobs of others, and Slurm may imitate PBS.
const Scheduler& enclosing_scheduler(const Environment& environment) {
    for (const Scheduler* scheduler :
         {&flux_scheduler(), &condor_scheduler(), &slurm_scheduler(), &torque_scheduler(),
          &pbs_scheduler(), &sge_scheduler(), &lsf_scheduler()}) {
        if (scheduler->allocation(environment)) return *scheduler;
    }
    return local_scheduler();
}

}  // namespace pilot
