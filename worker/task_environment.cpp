#include "worker/task_environment.h"

#include <algorithm>
#include <array>
#include <span>

namespace pilot {
namespace {

// A pattern is a name, or a prefix followed by a star.

constexpr auto kOfTheNode = std::to_array<std::string_view>({
    // The host.
    "HOSTNAME",
    "HOST",
    "TMPDIR",
    "TMP",
    "DISPLAY",
    "XDG_RUNTIME_DIR",
    // Its GPUs.
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    // The allocation.
    "SLURM_*",
    "SLURMD_*",
    "SRUN_*",
    "PBS_*",
    "LSB_*",
    "SGE_*",
    "JOB_ID",
    "NSLOTS",
    "NHOSTS",
    "PE_HOSTFILE",
    "FLUX_*",
    "_CONDOR_*",
});

constexpr auto kOfAnOuterLauncher = std::to_array<std::string_view>({
    "PMI_*",
    "PMIX_*",
    "PRTE_*",
    "PALS_*",
    "HYDI_*",
    "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_*",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_APP_CTX_NUM_PROCS",
    "OMPI_NUM_APP_CTX",
    "OMPI_FIRST_RANKS",
    "OMPI_ARGV",
    "OMPI_COMMAND",
    "OMPI_FILE_LOCATION",
    "OMPI_MCA_ess*",
    "OMPI_MCA_orte_*",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "PILOT_LINE",
    "PILOT_RANK",
    "PILOT_SIZE",
    "PILOT_HOSTFILE",
    "PILOT_RSH",
});

/// Settings that users make themselves.
constexpr auto kTuning = std::to_array<std::string_view>({"PMIX_MCA_*", "PRTE_MCA_*"});

bool matches(std::string_view name, std::span<const std::string_view> patterns) {
    return std::ranges::any_of(patterns, [&](std::string_view pattern) {
        return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                      : name == pattern;
    });
}

}  // namespace

Environment inherited_environment(Environment submitter, const Environment& node,
                                  const EnvironmentChange& setup) {
    std::erase_if(submitter, [](const auto& variable) {
        const std::string& name = variable.first;
        return matches(name, kOfTheNode) ||
               (matches(name, kOfAnOuterLauncher) && !matches(name, kTuning));
    });
    for (const auto& [name, value] : node) {
        if (matches(name, kOfTheNode)) submitter[name] = value;
    }
    setup.apply_to(submitter);
    return submitter;
}

}  // namespace pilot
