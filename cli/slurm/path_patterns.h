// Slurm's patterns for the paths of --output, --error and --input, such as `%x-%A_%3a.out`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proto/placeholders.h"

namespace pilot::slurm {

/// What a pattern may name that is the same for all tasks.
struct PatternFacts {
    std::string job_name;
    bool is_array = false;
    /// A batch script has none.
    std::optional<std::uint32_t> step;
};

/// Returns the same path in pilot's placeholders, which path_for() fills in for a job that has
/// `slurm_variables`. In a step, `%t` becomes `{rank}`, and `%n` becomes `{node_index}`.
std::string to_placeholders(std::string_view pattern, const PatternFacts& facts);

}  // namespace pilot::slurm
