#include "cli/options/update_options.h"

#include <limits>

#include "cli/output/terminal.h"
#include "common/size.h"
#include "common/text.h"
#include "proto/protocol.h"
#include "proto/submission.h"

namespace pilot {

void add_update_options(Options& options, wire::Update& update) {
    options.group("New options, for the attempts that start from now on");
    options.value(
        "--time", "T", "Start only where T is left, and end the task after T; 0 lifts the limit",
        [&update](const std::string& text) {
            update.set_time_limit_seconds(text == "0" ? 0 : to_seconds(parse_duration(text)));
        });
    options.value("--memory", "SIZE", "Memory for each task, or each rank, such as 4G",
                  [&update](const std::string& text) {
                      update.set_memory(text == "0" ? 0 : parse_size(text));
                  });
    options.value(
        "--cores", "C", "Cores for each task, or each rank", [&update](const std::string& text) {
            update.set_cores(static_cast<std::uint32_t>(parse_integer(text, 1, kMaxRanks)));
        });
    options.value("--gpus", "G", "GPUs for each task, or each rank; 0.25 is a share of one",
                  [&update](const std::string& text) { update.set_gpus(parse_amount(text)); });
    options.value(
        "--retries", "N", "Further attempts after a failure", [&update](const std::string& text) {
            update.set_retries(static_cast<std::uint32_t>(parse_integer(text, 0, kMaxRetries)));
        });
    options.value("--max-running", "N", "Run at most N tasks of the job at once; 0 lifts the limit",
                  [&update](const std::string& text) {
                      update.set_max_running(
                          static_cast<std::uint64_t>(parse_integer(text, 0, kMaxTasksPerJob)));
                  });
    options.value("--priority", "N", "Higher runs first", [&update](const std::string& text) {
        using Limits = std::numeric_limits<std::int32_t>;
        update.set_priority(
            static_cast<std::int32_t>(parse_integer(text, Limits::min(), Limits::max())));
    });
}

void tell_obstacles(const wire::Reply& reply) {
    for (const wire::JobRow& job : reply.updated()) {
        if (!job.obstacle().empty())
            tell(fmt::format("job {} cannot start as the pilot is now: {}", job.id(),
                             job.obstacle()));
    }
}

}  // namespace pilot
