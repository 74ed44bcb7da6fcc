#pragma once

#include "coordinator/gateway.h"

namespace pilot {

/// Sets a little space aside, if there is any, so that a full disk still lets jobs be forgotten.
void keep_space_in_reserve(const StateDirectory& directory);

/// Stands in for the coordinator while the journal cannot be written, until there is room again.
/// It renews leases, so that running tasks run on and their nodes keep the results. It answers
/// questions from what is stored, forgets jobs, and refuses all else with `trouble`. Returns false
/// if a signal or `stop --keep` has told it to stop.
bool wait_for_room(const StateDirectory& directory, Gateway& gateway, const std::string& trouble);

}  // namespace pilot
