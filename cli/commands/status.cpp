#include <unistd.h>

#include <thread>

#include "cli/commands.h"
#include "cli/json_rows.h"
#include "cli/overview.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "common/text.h"

namespace pilot::commands {
namespace {

/// Without a selector, the table leaves out ended jobs that are older than these.
constexpr std::size_t kRecentJobs = 20;
constexpr std::string_view kClearScreen = "\x1b[H\x1b[2J";

wire::TaskState state_of(const wire::Counts& counts) {
    if (counts.running() > 0) return wire::RUNNING;
    if (counts.waiting() > 0) return wire::WAITING;
    if (counts.failed() > 0) return wire::FAILED;
    return counts.cancelled() > 0 ? wire::CANCELLED : wire::SUCCEEDED;
}

std::string remarks_on(const wire::BlockRow& block) {
    if (block.set_aside().empty()) return block.reason();
    return fmt::format("set aside, since tasks keep failing there: {}{}{}", block.set_aside(),
                       block.reason().empty() ? "" : "; ", block.reason());
}

std::string hindrance_of(const wire::JobRow& job) {
    return job.obstacle().empty() && !job.awaits().empty() ? "after " + job.awaits()
                                                           : job.obstacle();
}

std::string detail_of(const wire::BlockRow& block) {
    const std::string reason = replace_all(remarks_on(block), "\n", " | ");
    return block.nodes_up() == 0 ? reason
                                 : describe_workers(block) + (reason.empty() ? "" : "; " + reason);
}

std::string as_json(const Overview& overview) {
    const wire::CoordinatorRow& coordinator = overview.blocks.coordinator();
    Json blocks = Json::array();
    for (const wire::BlockRow& block : overview.blocks.blocks()) {
        blocks.push_back(
            {{"id", block.id()},
             {"site", block.site()},
             {"scheduler_id", text_or_null(block.scheduler_id())},
             {"state", name_of(block.state())},
             {"nodes", block.nodes()},
             {"reason", text_or_null(remarks_on(block))},
             {"nodes_up", block.nodes_up()},
             {"workers", block.workers()},
             {"cores", block.cores()},
             {"oversubscribed", block.oversubscribed()},
             {"set_aside",
              block.set_aside().empty() ? Json::array() : Json(split(block.set_aside(), ','))}});
    }
    Json sites = Json::array();
    for (const wire::PoolRow& pool : overview.blocks.pools()) {
        sites.push_back({{"site", pool.site()},
                         {"state", name_of(pool.state())},
                         {"submitted", pool.submitted()},
                         {"reason", text_or_null(pool.reason())}});
    }
    Json jobs = Json::array();
    for (const wire::JobRow& job : overview.jobs) {
        jobs.push_back({{"id", job.id()},
                        {"name", job.name()},
                        {"state", name_of(state_of(job.counts()))},
                        {"tasks", json_of(job.counts())},
                        {"reason", text_or_null(hindrance_of(job))}});
    }
    return json_line({{"coordinator", value_if(overview.blocks.has_coordinator(),
                                               Json{{"host", coordinator.host()},
                                                    {"pid", coordinator.pid()},
                                                    {"endpoint", coordinator.endpoint()}})},
                      {"blocks", blocks},
                      {"sites", sites},
                      {"jobs", jobs}});
}

std::string describe_coordinator(const Overview& overview, const std::optional<Owner>& owner) {
    const wire::CoordinatorRow& coordinator = overview.blocks.coordinator();
    if (overview.blocks.has_coordinator()) {
        return fmt::format("The coordinator runs on {}, with pid {}, at {}.\n",
                           printable(coordinator.host()), coordinator.pid(),
                           coordinator.endpoint());
    }
    return owner && owner->released ? "The pilot is stopped.\n"
                                    : "The coordinator has died; this is what it last knew. `pilot "
                                      "resume` starts it again.\n";
}

std::string tabulate_blocks(const Overview& overview) {
    std::string sites;
    for (const wire::PoolRow& pool : overview.blocks.pools())
        sites += printable(fmt::format("Site {}: {}.", pool.site(),
                                       replace_all(pool.reason(), "\n", " | "))) +
                 "\n";
    if (overview.blocks.blocks().empty()) return sites;
    Table table({"BLOCK", "SITE", "JOB", "STATE", "NODES", "DETAIL"});
    for (const wire::BlockRow& block : overview.blocks.blocks()) {
        const bool is_recent = block.id() + kRecentJobs > overview.blocks.blocks().rbegin()->id();
        if (block.state() >= wire::BlockRow::ENDED && !is_recent) continue;
        table.add({std::to_string(block.id()), block.site(), block.scheduler_id(),
                   name_of(block.state()), std::to_string(block.nodes()), detail_of(block)});
    }
    return sites + "\n" + table.take();
}

std::string tabulate_jobs(const Overview& overview, bool shows_all) {
    if (overview.jobs.empty()) return "\nNo job has been submitted.\n";
    Table table({"JOB", "NAME", "STATE", "TASKS"});
    std::size_t left_out = 0;
    for (std::size_t index = 0; index < overview.jobs.size(); ++index) {
        const wire::JobRow& job = overview.jobs[index];
        if (shows_all || unfinished_of(job.counts()) > 0 ||
            index + kRecentJobs >= overview.jobs.size()) {
            table.add({std::to_string(job.id()), job.name(), name_of(state_of(job.counts())),
                       describe(job.counts()) +
                           (hindrance_of(job).empty() ? "" : ": " + hindrance_of(job))});
        } else {
            ++left_out;
        }
    }
    return "\n" + table.take() +
           (left_out == 0 ? ""
                          : fmt::format("`pilot status all` also shows {}.\n",
                                        counted(left_out, "earlier job")));
}

}  // namespace

int status(Options& options) {
    const Target target(options);
    wire::Request jobs;
    bool watches = false;
    bool in_json = false;
    add_selectors(options, 0, Options::kAnyNumber, jobs);
    options.flag("--watch", "Show it again every second, until the pilot stops", watches);
    options.flag("--json", "Print JSON", in_json);
    options.parse();

    Remote pilot(target);
    const std::string_view start = watches && ::isatty(STDOUT_FILENO) != 0 ? kClearScreen : "";
    while (true) {
        const Overview overview = survey(pilot, jobs);
        print(in_json
                  ? as_json(overview)
                  : fmt::format("{}{}{}{}", start, describe_coordinator(overview, pilot.owner()),
                                tabulate_blocks(overview),
                                tabulate_jobs(overview, !jobs.selectors().empty())));
        if (!watches || !overview.blocks.has_coordinator()) return 0;
        std::this_thread::sleep_for(1s);
    }
}

}  // namespace pilot::commands
