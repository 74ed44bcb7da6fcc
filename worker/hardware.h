// Finding out what the job owns of this machine.
#pragma once

#include <array>

#include "common/model/task_environment.h"
#include "worker/node.h"
#include "worker/topology.h"

namespace pilot {

/// Where a scheduler grants fewer cores than it lets a job use, it has not said which. Then we
/// prefer those that no other pilot on the host has taken, and keep them while `claims` are open.
Cpus claim_cpus(const Cpus& usable, std::optional<std::uint32_t> granted, std::vector<Fd>& claims);

/// Refuses a node of which the job was to have all, if it has one core or less than half of the
/// memory. Some schedulers are asked for an exclusive node and one core, and some sites enforce
/// that.
void check_whole_node(const Topology& topology, bool has_asked_for_memory, const Path& root = "/");

/// `root` is where /proc, /sys and /dev are.
node::Hardware survey_hardware(const Topology& topology, const Cpus& cpus,
                               const NodeSettings& settings, const Environment& environment,
                               const Path& root = "/");

/// Disjoint runs of `cpus`, as even as can be. Where workers outnumber CPUs, each has one.
std::vector<Cpus> share_out(const Cpus& cpus, std::uint32_t workers);

}  // namespace pilot
