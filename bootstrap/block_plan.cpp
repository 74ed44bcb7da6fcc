#include "bootstrap/block_plan.h"

#include "common/system.h"
#include "common/text.h"

namespace pilot {
namespace {

/// It names the block's directory and nothing else, so no option of ours can reach the scheduler.
std::string job_script(const BlockFiles& files) {
    return fmt::format("#!/bin/sh\nexec {} bootstrap {}\n", shell_quote(own_executable().native()),
                       shell_quote(files.directory.native()));
}

}  // namespace

Site site_of(const wire::BlockSpec& spec) {
    Settings settings;
    for (const auto& setting : spec.settings())
        settings.push_back({.key = setting.key(), .value = setting.value()});
    return make_site(settings);
}

std::string job_name_for(const BlockFiles& files) {
    return fmt::format("pilot-{:012x}", std::hash<std::string>()(files.directory) >> 16U);
}

BlockPlan::BlockPlan(const wire::BlockSpec& spec, const BlockFiles& files)
    : site(site_of(spec)),
      submitter(&find_scheduler(site.scheduler)),
      owner(submitter),
      nodes(site.request.nodes_or_default()),
      job{.name = spec.job_name(), .script = files.script(), .log = files.log()},
      script(job_script(files)) {
    if (spec.here()) {
        const auto allocation = owner->allocation(unpack_environment(spec.environment()));
        if (!allocation)
            fail("--here needs a {} allocation, and this is not inside one", owner->name());
        submitter = &local_scheduler();
        nodes = static_cast<std::uint32_t>(allocation->nodes.size());
        allocation_id = allocation->id;
    }
    argv = submitter->render(site.request, job);
}

}  // namespace pilot
