#include "cli/lifecycle.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "bootstrap/block_plan.h"
#include "cli/output/terminal.h"
#include "cli/output/wording.h"
#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/blocks/relays.h"
#include "coordinator/core/model.h"

namespace pilot {
namespace {

constexpr Duration kExitTimeout = 10s;
constexpr Duration kRedrawInterval = 200ms;
constexpr Duration kProgressPoll = 5s;

/// Returns when something about the block has changed, or after a while. Throws if it is over.
wire::BlockRow next_update(PilotClient& pilot, const wire::BlockRow& seen) {
    wire::Request request;
    *request.mutable_blocks()->mutable_seen() = seen;
    set_timeout(request, kLongPoll);
    const wire::Reply reply = pilot.ask(request);
    if (reply.blocks().empty()) fail("block {} is gone", seen.id());
    const wire::BlockRow& block = reply.blocks(0);
    if (block.state() >= wire::BlockRow::DRAINING)
        fail("block {} {}: {}", block.id(),
             block.state() == wire::BlockRow::FAILED ? "failed" : "ended", block.reason());
    if (reply.has_stranded()) fail("{}", reply.stranded());
    return block;
}

}  // namespace

bool is_inside_allocation() {
    return &enclosing_scheduler(current_environment()) != &local_scheduler();
}

bool has_coordinator(const StateDirectory& directory) {
    const auto owner = find_owner(directory);
    return owner && (owner->state() == Owner::State::kRunning ||
                     (owner->state() == Owner::State::kElsewhere && has_pulse(directory)));
}

bool launch_coordinator(const StateDirectory& directory, int lifeline) {
    // The new one finds out by itself whether one on another host lives.
    if (const auto owner = find_owner(directory); owner && owner->state() == Owner::State::kRunning)
        return false;

    Command command{.argv = {own_executable(), "coordinator", "--dir", directory.root},
                    .environment = current_environment(),
                    .directory = "/"};
    if (lifeline >= 0) command.argv.emplace_back("--tethered");
    const Fd null_device = open_file("/dev/null", O_RDWR);
    Pipe complaints = make_pipe();
    const pid_t keeper = start_command(
        command,
        {lifeline >= 0 ? lifeline : null_device.get(), null_device.get(), complaints.write.get()},
        Isolation::kSession);
    complaints.write.reset();

    // It closes the pipe once it is ready.
    const std::string complaint =
        read_all(complaints.read.get(), "the coordinator's messages", kMiB);
    if (const auto own = complaint.find("pilot: "); own != std::string::npos) {
        wait_for_child(keeper);
        if (has_coordinator(directory)) return false;  // on another host, or quicker than ours
        fail("{}", trim(complaint.substr(complaint.find(' ', own))));
    }
    if (!has_coordinator(directory))
        fail("the coordinator ended as it started: {}", trim(complaint));
    return true;
}

bool ensure_coordinator(const StateDirectory& directory) {
    const auto former = find_owner(directory);
    const bool is_launched = launch_coordinator(directory);
    if (!former) return is_launched;
    PilotClient pilot((Target(directory)));
    wire::Request request;
    request.mutable_blocks()->mutable_seen();
    const wire::Reply reply = pilot.ask(request);
    if (reply.has_coordinator() && !reply.coordinator().is_stopping()) return is_launched;
    stop_pilot(pilot, wire::Request::Stop::KEEP);
    return launch_coordinator(directory);
}

void reach_site(wire::BlockSpec& spec, const StateDirectory& directory) {
    const Site site = site_of(spec);
    if (!site.via) return;
    const Ssh ssh(*site.via, directory.root, current_environment());
    const bool was_logged_in = ssh.is_logged_in();
    try {
        *spec.mutable_remote_install() = log_in(directory, site, tell);
    } catch (const Error&) {
        if (!was_logged_in) ssh.log_out();
        throw;
    }
}

void add_pool(PilotClient& pilot, const wire::BlockSpec& spec, bool waits) {
    wire::Request request;
    *request.mutable_add_block() = spec;
    const PoolId id = pilot.ask(request).created();
    request.mutable_blocks();
    for (; waits; std::this_thread::sleep_for(kRedrawInterval)) {
        const wire::Reply reply = pilot.ask(request);
        const auto up = std::ranges::count_if(reply.blocks(), [&](const wire::BlockRow& block) {
            return block.site() == spec.site_name() && block.nodes_up() >= block.nodes();
        });
        if (up >= site_of(spec).pilot.min_blocks.value_or(0)) return;
        const auto pool = std::ranges::find(reply.pools(), id, &wire::PoolRow::id);
        if (pool == reply.pools().end()) fail("the pilot has been stopped");
        const bool has_block = std::ranges::any_of(reply.blocks(), [](const wire::BlockRow& block) {
            return block.state() <= wire::BlockRow::RUNNING;
        });
        if (pool->state() == wire::PoolRow::PAUSED ||
            (pool->state() == wire::PoolRow::USED_UP && !has_block))
            fail("site {}: {}", pool->site(), pool->reason());
    }
}

wire::BlockRow add_block(PilotClient& pilot, const wire::BlockSpec& spec) {
    wire::Request request;
    *request.mutable_add_block() = spec;
    wire::BlockRow block;
    block.set_id(pilot.ask(request).created());
    while (block.state() == wire::BlockRow::SUBMITTING) block = next_update(pilot, block);
    return block;
}

wire::BlockRow await_workers(PilotClient& pilot, wire::BlockRow block, bool gives_up) {
    ProgressLine progress;
    Time deadline = kNever;
    while (block.nodes_up() < block.nodes()) {
        if (block.nodes_up() > 0) deadline = std::min(deadline, current_time() + core::kJoinTime);
        if (current_time() >= deadline) {
            fail("only {} of the {} of block {} have joined: {}", block.nodes_up(),
                 counted(block.nodes(), "node"), block.id(),
                 block.reason().empty() ? "its job's log is silent" : block.reason());
        }
        if (gives_up && is_unsatisfiable_reason(block.reason()))
            fail("the scheduler will not start job {}: {}", block.scheduler_id(), block.reason());
        progress.show(
            static_cast<double>(block.nodes_up()) / block.nodes(),
            printable(fmt::format("block {} is {}{}{}", block.id(), name_of(block.state()),
                                  block.reason().empty() ? "" : ": ", block.reason())));
        const std::string reason = block.reason();
        block = next_update(pilot, block);
        if (!progress.is_visible() && block.nodes_up() < block.nodes() &&
            block.reason() != reason && !block.reason().empty() && block.reason() != "starting") {
            tell(fmt::format(
                "block {}{} is {}: {}", block.id(),
                block.scheduler_id().empty() ? "" : " (job " + block.scheduler_id() + ")",
                name_of(block.state()), block.reason()));
        }
    }
    return block;
}

void stop_pilot(PilotClient& pilot, wire::Request::Stop::Unfinished unfinished) {
    const auto owner = pilot.owner();
    wire::Request request;
    request.mutable_stop()->set_unfinished(unfinished);
    pilot.ask(request);
    if (!owner) return;
    const auto lingers = [&] {
        const Owner latest = pilot.owner().value_or(*owner);
        const bool is_in_this_process = owner->has_process() && owner->process.pid == ::getpid();
        return (latest.process.pid == owner->process.pid && latest.may_be_alive()) ||
               (owner->has_process() && !is_in_this_process);
    };
    for (const Time deadline = current_time() + kExitTimeout;
         lingers() && current_time() < deadline;)
        std::this_thread::sleep_for(1ms);
}

wire::Reply await_tasks(PilotClient& pilot, wire::Request& selection, Time deadline) {
    ProgressLine progress;
    selection.mutable_progress();
    // The coordinator looks for what is in the way only when it answers, so the first answer comes
    // soon.
    for (Duration timeout = kRedrawInterval;;
         timeout = progress.is_visible() ? kRedrawInterval : std::min(2 * timeout, kProgressPoll)) {
        set_timeout(selection, std::clamp<Duration>(deadline - current_time(), 0s, timeout));
        wire::Reply reply = pilot.ask(selection);
        const wire::Counts& counts = reply.counts();
        if (unfinished_of(counts) == 0 || reply.has_stranded() || current_time() >= deadline)
            return reply;
        progress.show(finished_fraction(counts), describe(counts));
    }
}

}  // namespace pilot
