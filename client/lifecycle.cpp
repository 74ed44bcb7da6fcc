#include "client/lifecycle.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "client/advice.h"
#include "client/json_error.h"
#include "client/known_pilots.h"
#include "common/os/command.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

using Stop = wire::Request::Stop;

constexpr Duration kExitTimeout = 10s;

/// Throws if the pool will bring no more blocks.
void check_pool(const wire::Reply& reply, PoolId id) {
    const auto pool = std::ranges::find(reply.pools(), id, &wire::PoolRow::id);
    if (pool == reply.pools().end()) fail(ReasonCode::kStopped, "the pilot has been stopped");
    const bool has_block = std::ranges::any_of(reply.blocks(), [](const wire::BlockRow& block) {
        return block.state() <= wire::BlockRow::RUNNING;
    });
    if (pool->state() == wire::PoolRow::PAUSED ||
        (pool->state() == wire::PoolRow::USED_UP && !has_block))
        fail(reason_code_of(*pool), "site {}: {}", pool->site(), pool->reason());
}

/// Whether a coordinator that was told to stop has yet to exit, or to give up the directory.
bool lingers(const PilotClient& pilot, const CoordinatorRecord& stopping) {
    if (stopping.pid != ::getpid() && stopping.has_process()) return true;
    const CoordinatorRecord latest = pilot.coordinator().value_or(stopping);
    return latest.pid == stopping.pid && latest.may_be_alive();
}

}  // namespace

bool launch_coordinator(const PilotClient& pilot, int lifeline) {
    // The new one finds out by itself whether one on another host lives.
    if (const auto former = pilot.coordinator();
        former && former->state == CoordinatorRecord::State::kRunning)
        return false;

    Command command{
        .argv = {own_executable(), "coordinator", "--dir", pilot.address().directory().root},
        .environment = current_environment(),
        .directory = "/"};
    if (lifeline >= 0) command.argv.emplace_back("--tethered");
    const Fd null_device = open_file("/dev/null", O_RDWR);
    Pipe errors = make_pipe();
    const pid_t watchdog = start_command(
        command,
        {lifeline >= 0 ? lifeline : null_device.get(), null_device.get(), errors.write.get()},
        Isolation::kSession);
    errors.write.reset();

    // The coordinator closes the pipe once it is ready.
    const std::string said = read_all(errors.read.get(), "the coordinator's messages", kMiB);
    if (const auto refusal = find_json_error(said)) {
        wait_for_child(watchdog);
        // Another may run on another host, or have been quicker than ours.
        if (pilot.has_live_coordinator()) return false;
        throw Error(*refusal);
    }
    if (!pilot.has_live_coordinator()) fail("the coordinator ended as it started: {}", trim(said));
    remember_pilot(pilot.address().directory());
    return true;
}

bool ensure_coordinator(const PilotClient& pilot) {
    const bool is_first = !pilot.coordinator();
    const bool is_launched = launch_coordinator(pilot);
    if (is_first) return is_launched;
    PilotClient asker = pilot.clone();
    wire::Request request;
    request.mutable_blocks()->mutable_seen();
    const wire::Reply reply = asker.ask(request);
    if (reply.has_coordinator() && !reply.coordinator().is_stopping()) return is_launched;
    stop_pilot(asker, Stop::KEEP);
    return launch_coordinator(pilot);
}

void add_pool(PilotClient& pilot, const wire::BlockSpec& spec,
              std::optional<std::uint32_t> min_blocks) {
    wire::Request request;
    *request.mutable_add_block() = spec;
    const PoolId id = pilot.ask(request).created();
    if (!min_blocks) return;
    request.mutable_blocks();
    while (true) {
        const wire::Reply reply = pilot.ask(request);
        const auto up = std::ranges::count_if(reply.blocks(), [&](const wire::BlockRow& block) {
            return block.site() == spec.site_name() && block.nodes_up() >= block.nodes();
        });
        if (up >= *min_blocks) return;
        check_pool(reply, id);
        std::this_thread::sleep_for(kProgressInterval);
    }
}

wire::BlockRow add_block(PilotClient& pilot, const wire::BlockSpec& spec) {
    wire::Request request;
    *request.mutable_add_block() = spec;
    wire::BlockRow block;
    block.set_id(pilot.ask(request).created());
    while (block.state() == wire::BlockRow::SUBMITTING) block = await_change(pilot, block);
    return block;
}

wire::BlockRow await_change(PilotClient& pilot, const wire::BlockRow& seen) {
    wire::Request request;
    *request.mutable_blocks()->mutable_seen() = seen;
    set_timeout(request, kLongPoll);
    const wire::Reply reply = pilot.ask(request);
    if (reply.blocks().empty()) fail("block {} is gone", seen.id());
    const wire::BlockRow& block = reply.blocks(0);
    if (block.state() >= wire::BlockRow::DRAINING)
        fail(reason_code_of(block), "block {} {}: {}", block.id(),
             block.state() == wire::BlockRow::FAILED ? "failed" : "ended", block.reason());
    if (reply.has_stranded()) fail(ReasonCode::kStranded, "{}", reply.stranded());
    return block;
}

void stop_pilot(PilotClient& pilot, Stop::Unfinished unfinished) {
    const auto coordinator = pilot.coordinator();
    wire::Request request;
    request.mutable_stop()->set_unfinished(unfinished);
    pilot.ask(request);
    if (!coordinator) return;
    const Time deadline = current_time() + kExitTimeout;
    while (lingers(pilot, *coordinator) && current_time() < deadline)
        std::this_thread::sleep_for(1ms);
}

void drain_and_stop(PilotClient& pilot, const OnProgress& on_progress) {
    wire::Request everything;
    while (true) {
        const wire::Reply reply =
            await_tasks(pilot, everything, kNever, on_progress, IfHeld::kReturn);
        refuse_if_stranded(reply, pilot);
        if (is_stalled_by_hold(reply))
            fail(ReasonCode::kHeld,
                 "the pilot cannot be drained while job {} is held; release it, or stop with "
                 "--cancel or --keep",
                 reply.obstacle_job());
        try {
            return stop_pilot(pilot, Stop::REFUSE);
        } catch (const Error&) {
            // Someone may have submitted more at the last moment.
            if (unfinished_of(counts_of(pilot, everything)) == 0) throw;
        }
    }
}

std::string run_pilot(const std::string& command, const PilotAddress& address,
                      const std::vector<std::string>& options) {
    std::vector<std::string> all = address.as_arguments();
    all.insert(all.end(), options.begin(), options.end());
    return run_pilot(command, all);
}

std::string run_pilot(const std::string& command, const std::vector<std::string>& options) {
    std::vector<std::string> argv{"pilot", "--json-errors", command};
    argv.insert(argv.end(), options.begin(), options.end());
    // A pipe would not do, since an ssh master that the program starts may hold it open.
    const Fd errors = make_memory_file("pilot's messages");
    const Fd output = make_memory_file("pilot's output");
    const Fd null_device = open_file("/dev/null", O_RDWR);
    const int status = wait_for_child(
        start_command({.argv = argv, .environment = current_environment()},
                      {null_device.get(), output.get(), errors.get()}, Isolation::kNone));
    ::lseek(errors.get(), 0, SEEK_SET);
    const std::string said = read_all(errors.get(), "pilot's messages", kMiB);
    // A program that ignores SIGCHLD gets no status, so this does not depend on it.
    if (const auto error = find_json_error(said)) throw Error(*error);
    if (status == 0) {
        ::lseek(output.get(), 0, SEEK_SET);
        return read_all(output.get(), "pilot's output", kMaxSize);
    }
    fail("`pilot {}` ended with status {}{}{}", command, status, said.empty() ? "" : ": ",
         trim(said));
}

}  // namespace pilot
