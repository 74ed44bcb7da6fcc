#include "coordinator/blocks.h"

#include <spdlog/spdlog.h>

#include "bootstrap/host.h"
#include "common/system.h"
#include "common/text.h"

namespace pilot {
namespace {

wire::Promise promise_of(const BlockPlan& plan) {
    const Site& site = plan.site;
    const SchedulerRequest& request = site.request;
    wire::Promise promise;
    if (site.pilot.per_node) promise.set_workers(*site.pilot.per_node);
    if (request.cores_per_node) promise.set_cores(*request.cores_per_node);
    if (request.gpus_per_node > 0) promise.set_gpus(request.gpus_per_node);
    if (request.memory_per_node) promise.set_memory(*request.memory_per_node);
    if (plan.walltime() > 0s) promise.set_seconds(to_seconds(plan.walltime()));
    promise.set_open_ended(plan.submitter == &manual_scheduler());
    return promise;
}

}  // namespace

std::string Blocks::Block::scheduler_id(const std::string& ticket) const {
    return spec.here() ? plan.allocation_id : plan.submitter->display_id(ticket);
}

void Blocks::adopt(const StoredFleet& stored, Time now) {
    last_id_ = stored.last_block;
    for (const auto& [status, spec] : stored.blocks) {
        const Block& block = *(blocks_[status.id] = std::make_shared<Block>(
                                   spec, services_.directory.block(status.id)));
        services_.fleet.adopt(status, block.plan.submitter->traits().pace, now);
        had_nodes_ |= status.had_nodes;
        try {
            const KeyPair keys = KeyPair::from_secret(
                read_connection_file(block.plan.files.connection()).secret_key);
            try {
                admit(status.id, block, keys, block.plan.site.pilot.listen);
            } catch (const Error&) {
                admit(status.id, block, keys, {});  // those were another host's addresses
            }
        } catch (const Error& error) {
            spdlog::error("block {}: its nodes cannot call in: {}", status.id,
                          printable(error.what()));
        }
    }
}

BlockId Blocks::add(wire::BlockSpec spec, Time now) {
    for (const auto& [id, block] : blocks_) {
        if (block->spec.token() == spec.token()) return id;
    }
    const BlockId id = last_id_ + 1;
    spec.set_job_name(job_name_for({services_.directory.block(id)}));
    const auto block = std::make_shared<Block>(std::move(spec), services_.directory.block(id));
    make_private_directory(block->plan.files.directory);
    admit(id, *block, KeyPair::generate(), block->plan.site.pilot.listen);

    blocks_[last_id_ = id] = block;
    services_.fleet.add(id, block->plan.submitter->traits().pace, now);
    services_.journal.post([id, block](Journal& journal) {
        add_block(journal, id, block->spec, block->plan.rendering.nodes, promise_of(block->plan));
        return nullptr;
    });
    spdlog::info("block {}: {}", id, printable(shell_join(block->plan.rendering.argv)));
    return id;
}

void Blocks::admit(BlockId id, const Block& block, const KeyPair& keys,
                   const std::vector<std::string>& listen) {
    services_.gateway.note_lease(block.plan.site.pilot.lease);
    const bool is_local = block.plan.owner == &local_scheduler();
    write_connection_file(block.plan.files.connection(),
                          services_.gateway.admit_block(id, keys, listen, is_local));
}

void Blocks::advance(Time now) {
    core::FleetEffects effects = services_.fleet.advance(now);
    for (const BlockId id : effects.gone) services_.dispatcher.block_gone(id, now);
    for (const core::BlockStatus& status : effects.changed) {
        services_.journal.post(
            [this, status,
             scheduler_id = blocks_.at(status.id)->scheduler_id(status.ticket)](Journal& journal) {
                update_block(journal, status, scheduler_id);
                return [this] { inquiries_.blocks_changed(); };
            });
        had_nodes_ |= status.had_nodes;
        if (!status.reason.starts_with(core::kNoNews)) {
            unheard_of_.erase(status.id);
        } else if (unheard_of_.insert(status.id).second) {
            spdlog::warn("block {}: {}", status.id, printable(status.reason));
        }
        if (!status.is_over()) continue;
        spdlog::info("block {} is over: {}", status.id, printable(status.reason));
        blocks_.erase(status.id);
    }
    if (effects.calls.empty()) return;
    services_.journal.then([this, calls = std::move(effects.calls)] { start_calls(calls); });
}

std::function<void()> Blocks::last_resort() const {
    std::vector<std::pair<std::shared_ptr<const Block>, std::string>> tickets;
    for (const core::BlockStatus& status : services_.fleet.statuses()) {
        if (!status.ticket.empty()) tickets.emplace_back(blocks_.at(status.id), status.ticket);
    }
    return [tickets] {
        for (const auto& [block, ticket] : tickets) {
            LocalHost host(unpack_environment(block->spec.environment()), block->spec.directory());
            block->plan.submitter->cancel(host, {ticket});
        }
    };
}

std::vector<std::string> Blocks::scheduler_ids() const {
    std::vector<std::string> ids;
    for (const core::BlockStatus& status : services_.fleet.statuses()) {
        const Block& block = *blocks_.at(status.id);
        const std::string id = block.scheduler_id(status.ticket);
        ids.push_back(fmt::format("block {} ({} job {})", status.id, block.plan.owner->name(),
                                  id.empty() ? block.plan.job.name : id));
    }
    return ids;
}

void Blocks::start_calls(const std::vector<core::SchedulerCall>& calls) {
    // Blocks that one scheduler has, and that were asked for alike, share their polls.
    std::map<std::tuple<const Scheduler*, std::string_view, BlockId>, std::vector<Errand>> batches;
    for (const core::SchedulerCall& call : calls) {
        const std::shared_ptr<const Block>& block = blocks_.at(call.block);
        const BlockId alone = call.kind == core::SchedulerCall::Kind::kSubmit ? call.block : 0;
        batches[{block->plan.submitter, block->spec.environment(), alone}].push_back({call, block});
    }
    // Not joined: a scheduler that hangs holds up nothing else, not even the coordinator's end.
    for (auto& [kind, batch] : batches) {
        std::thread([postbox = postbox_, root = services_.directory.root, &fleet = services_.fleet,
                     errands = std::move(batch)] {
            const Block& first = *errands.front().block;
            LocalHost host(unpack_environment(first.spec.environment()), first.spec.directory());
            const bool submits = errands.front().call.kind == core::SchedulerCall::Kind::kSubmit;
            EventLoop::Callback result =
                submits ? submit(host, errands.front(), root, fleet) : poll(host, errands, fleet);
            const std::scoped_lock lock(postbox->mutex);
            if (postbox->loop != nullptr) postbox->loop->post(std::move(result));
        }).detach();
    }
}

EventLoop::Callback Blocks::submit(Host& host, const Errand& errand, const Path& root,
                                   core::Fleet& fleet) {
    const BlockPlan& plan = errand.block->plan;
    Submission submission;
    try {
        plan.write_files(host, errand.block->spec, root);
        submission = plan.submitter->submit(host, plan.rendering, plan.job);
    } catch (const Error& error) {
        submission = {.verdict = Submission::Verdict::kRefused, .words = error.what()};
    }
    return [&fleet, id = errand.call.block, submission] {
        fleet.submitted(id, submission, current_time());
    };
}

EventLoop::Callback Blocks::poll(Host& host, const std::vector<Errand>& errands,
                                 core::Fleet& fleet) {
    const Scheduler& scheduler = *errands.front().block->plan.submitter;
    std::vector<std::string> unwanted;
    std::vector<JobQuery> queries;
    for (const auto& [call, block] : errands) {
        if (call.kind == core::SchedulerCall::Kind::kCancelAndPoll) unwanted.push_back(call.ticket);
        queries.push_back({block->plan.job.name, call.ticket});
    }
    std::vector<Sighting> sightings;
    try {
        if (!unwanted.empty()) scheduler.cancel(host, unwanted);
        sightings = scheduler.poll(host, queries);
    } catch (const Error& error) {
        sightings.assign(errands.size(), {.words = error.what()});
    }
    std::vector<std::tuple<BlockId, Sighting, std::string>> news;
    for (std::size_t index = 0; index < errands.size(); ++index) {
        const bool is_gone = sightings.at(index).state == Sighting::State::kGone;
        news.emplace_back(errands[index].call.block, sightings[index],
                          is_gone ? errands[index].block->plan.last_words(host) : "");
    }
    return [&fleet, news = std::move(news)] {
        for (const auto& [id, sighting, last_words] : news)
            fleet.polled(id, sighting, last_words, current_time());
    };
}

}  // namespace pilot
