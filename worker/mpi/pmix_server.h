#pragma once

#include "worker/node.h"
#include "worker/topology.h"

namespace pilot {

/// The file that the server writes the node's topology to, before it registers any rank.
Path topology_file(const NodeSettings& settings);

/// Makes this process libpmix's server, for the agent at the other end of `socket`, until that is
/// closed: see proto/pmix.proto. It is a process of its own because libpmix grows with every rank
/// that connects, and cannot be initialised twice.
void run_pmix_server(const NodeSettings& settings, const Topology& topology, Fd socket);

}  // namespace pilot
