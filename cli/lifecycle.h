// The steps that bring a pilot up and down, which several commands share.
#pragma once

#include "cli/pilot_client.h"

namespace pilot {

/// Whether a coordinator that starts in this process's environment must end with its allocation.
bool is_inside_allocation();

/// For one on another host, it takes a moment to find out.
bool has_coordinator(const StateDirectory& directory);

/// Starts a coordinator that outlives this process and its terminal, or with `lifeline`, one that
/// stops when that pipe is closed. False if the directory has one already.
bool launch_coordinator(const StateDirectory& directory, int lifeline = -1);

/// The same, for a pilot that is to be given a block. One that is stopping is let finish first.
bool ensure_coordinator(const StateDirectory& directory);

/// For a site with `via`: logs in, and completes the spec with what is at the far end.
void reach_site(wire::BlockSpec& spec, const StateDirectory& directory);

/// For a site with max_blocks. With `waits`, returns once its min_blocks have their workers.
void add_pool(PilotClient& pilot, const wire::BlockSpec& spec, bool waits);

/// Returns once the scheduler has accepted the block.
wire::BlockRow add_block(PilotClient& pilot, const wire::BlockSpec& spec);
/// With `gives_up`, it fails once the scheduler says that the job cannot start.
wire::BlockRow await_workers(PilotClient& pilot, wire::BlockRow block, bool gives_up = false);

/// Returns once the blocks and the coordinator are gone.
void stop_pilot(PilotClient& pilot, wire::Request::Stop::Unfinished unfinished);

/// Waits for the selected tasks, with a progress bar on a terminal. Returns the last progress
/// report, in which tasks are unfinished only if the deadline has passed or they are stranded.
wire::Reply await_tasks(PilotClient& pilot, wire::Request& selection, Time deadline = kNever);

}  // namespace pilot
