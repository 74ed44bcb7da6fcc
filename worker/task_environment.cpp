#include "worker/task_environment.h"

#include <algorithm>
#include <array>
#include <span>

#include "worker/hardware.h"

namespace pilot {
namespace {

constexpr const char* kDefaultsMark = "_PILOT_DEFAULTS";

// A pattern is a name, or a prefix followed by a star.
// clang-format off

constexpr auto kOfTheNode = std::to_array<std::string_view>({
    "HOSTNAME", "HOST", "TMPDIR", "TMP", "DISPLAY", "XDG_RUNTIME_DIR", "NVIDIA_VISIBLE_DEVICES",
    "SLURM_*", "SLURMD_*", "SRUN_*", "PBS_*", "LSB_*", "SGE_*", "JOB_ID", "NSLOTS", "NHOSTS",
    "PE_HOSTFILE", "NCPUS", "GLOBUS_GRAM_JOB_CONTACT", "FLUX_*", "_CONDOR_*",
});

constexpr auto kOfAnOuterLauncher = std::to_array<std::string_view>({
    "PMI_*", "PMIX_*", "PRTE_*", "PALS_*", "HYDI_*", "MPI_LOCALNRANKS", "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_APP_CTX_NUM_PROCS", "OMPI_NUM_APP_CTX",
    "OMPI_FIRST_RANKS", "OMPI_ARGV", "OMPI_COMMAND", "OMPI_FILE_LOCATION", "OMPI_MCA_ess*",
    "OMPI_MCA_pmix", "OMPI_MCA_schizo", "OMPI_MCA_initial_wdir", "OMPI_MCA_num_procs",
    "OMPI_MCA_orte_ess_*", "OMPI_MCA_orte_launch", "OMPI_MCA_orte_hnp_uri",
    "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_orte_num_*", "OMPI_MCA_orte_app_num",
    "OMPI_MCA_orte_bound_at_launch", "OMPI_MCA_orte_precondition_transports",
    "OMPI_MCA_orte_top_session_dir", "OMPI_MCA_orte_jobfam_session_dir",
    // The job step that has started the node is such a launcher too.
    "SLURM_STEP*", "SLURM_SRUN_*", "SLURM_PMI*", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS",
    "SLURM_TASK_PID", "SLURM_CPU_BIND*", "SLURM_MPI_TYPE",
    "PILOT_RANK", "PILOT_SIZE", "PILOT_HOSTFILE", "PILOT_RSH", "PILOT_SUBJOB",
});

// clang-format on

/// Settings that users make themselves.
constexpr auto kTuning = std::to_array<std::string_view>({"PMIX_MCA_*", "PRTE_MCA_*"});

bool matches(std::string_view name, std::span<const std::string_view> patterns) {
    return std::ranges::any_of(patterns, [&](std::string_view pattern) {
        return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                      : name == pattern;
    });
}

bool is_of_the_node(std::string_view name) {
    return matches(name, kOfTheNode) || matches(name, kGpuVariables);
}

bool is_of_a_launcher(std::string_view name) {
    return matches(name, kOfAnOuterLauncher) && !matches(name, kTuning);
}

std::string mark_of(const std::string& name, const std::string& value) {
    return "<" + name + "=" + value + ">";
}

}  // namespace

Environment inherited_environment(Environment submitter, const Environment& node,
                                  const EnvironmentChange& setup) {
    const std::string marks = value_of(submitter, kDefaultsMark);
    submitter.erase(kDefaultsMark);
    std::erase_if(submitter, [&](const auto& variable) {
        const auto& [name, value] = variable;
        return is_of_the_node(name) || is_of_a_launcher(name) ||
               (!marks.empty() && marks.find(mark_of(name, value)) != std::string::npos);
    });
    for (const auto& [name, value] : node) {
        if (is_of_the_node(name) && !is_of_a_launcher(name)) submitter[name] = value;
    }
    setup.apply_to(submitter);
    return submitter;
}

void add_defaults(Environment& environment, const Environment& defaults) {
    for (const auto& [name, value] : defaults) {
        if (environment.emplace(name, value).second)
            environment[kDefaultsMark] += mark_of(name, value);
    }
}

}  // namespace pilot
