#pragma once

#include "coordinator/disk_space.h"
#include "coordinator/endpoint.h"
#include "coordinator/ownership.h"

namespace pilot {

/// Stands in for the coordinator while nothing at all can be written to the journal. It renews
/// leases, so that running tasks run on and their nodes keep the results. It answers questions from
/// what is stored, tries to forget jobs, and refuses all else with `trouble`.
///
/// Returns nothing once the disk takes writes again, and else why the pilot is to end.
std::optional<std::string> serve_read_only(const StateDirectory& directory, Ownership& ownership,
                                           Endpoint& endpoint, DiskSpace& disk,
                                           const std::string& trouble);

}  // namespace pilot
