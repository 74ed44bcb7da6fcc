// Where the ranks of a task could go.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/model/shape.h"

namespace pilot::core {

/// What one rank takes on such a node: as many workers as cover its cores. Where workers outnumber
/// cores, each counts as one.
Resources demand_of_rank(const Shape& shape, const Capacity& node);

std::uint64_t ranks_fitting(const Shape& shape, const Capacity& node, const Resources& free);

/// Given how many ranks each node of one block has room for, how many each gets: on few nodes,
/// and leaving the largest gaps open. Empty if they do not fit.
std::vector<std::uint32_t> lay_out(const Shape& shape, std::span<const std::uint64_t> room);

}  // namespace pilot::core
