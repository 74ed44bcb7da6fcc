// How a job changes for a block at a remote site, which has none of the submitter's files.
#pragma once

#include "common/os/file.h"
#include "proto/client.pb.h"

namespace pilot {

/// Returns what takes the place of the job's directory there.
Path remote_directory(const wire::JobSpec& spec, const wire::RemoteInstall& site);

/// Gives the job the site's directory and limits.
void adapt_to_remote_site(wire::JobSpec& spec, const wire::RemoteInstall& site);

}  // namespace pilot
