#include "bootstrap/scheduler.h"

#include <array>

#include "common/text.h"

namespace pilot {
namespace {

/// The local one comes last: every environment lies in its allocation.
auto schedulers() { return std::array{&slurm_scheduler(), &local_scheduler()}; }

}  // namespace

const Scheduler& find_scheduler(std::string_view name) {
    std::vector<std::string> names;
    for (const Scheduler* scheduler : schedulers()) {
        if (scheduler->name() == name) return *scheduler;
        names.emplace_back(scheduler->name());
    }
    fail("there is no scheduler '{}'; choose from: {}", name, join(names, ", "));
}

const Scheduler& enclosing_scheduler(const Environment& environment) {
    for (const Scheduler* scheduler : schedulers()) {
        if (scheduler->allocation(environment)) return *scheduler;
    }
    return local_scheduler();
}

}  // namespace pilot
