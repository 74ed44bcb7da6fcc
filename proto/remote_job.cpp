#include "proto/remote_job.h"

#include "common/os/environment.h"
#include "proto/placeholders.h"
#include "proto/staging.h"

namespace pilot {

Path remote_directory(const wire::JobSpec& spec, const wire::RemoteInstall& site) {
    const Path workdir = site.workdir();
    return spec.named_directory().empty() ? workdir : workdir / spec.named_directory();
}

void adapt_to_remote_site(wire::JobSpec& spec, const wire::RemoteInstall& site) {
    spec.clear_limits();
    spec.set_directory(remote_directory(spec, site));
    if (spec.has_script() && !is_staged(spec)) spec.mutable_script()->set_is_from_elsewhere(true);
    if (spec.implied_variables().empty()) return;
    Environment variables = unpack_environment(spec.implied_variables());
    variables["SLURM_SUBMIT_DIR"] = literal(site.workdir());
    spec.set_implied_variables(pack(variables));
}

}  // namespace pilot
