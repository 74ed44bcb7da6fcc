#include "coordinator/blocks.h"

#include <spdlog/spdlog.h>

#include "bootstrap/host.h"
#include "common/system.h"
#include "common/text.h"
#include "coordinator/terms.h"

namespace pilot {

Blocks::Block::Block(wire::BlockSpec block_spec, const Path& directory, Relays& relays)
    : spec(std::move(block_spec)),
      plan(spec, files_of(spec, directory)),
      connection_file(BlockFiles{directory}.connection()),
      relay(plan.site.via ? relays.to(plan.site, spec) : nullptr),
      host(relay) {
    if (!host)
        host =
            std::make_shared<LocalHost>(unpack_environment(spec.environment()), spec.directory());
}

std::string Blocks::Block::scheduler_id(const std::string& ticket) const {
    return spec.here() ? plan.allocation_id : plan.submitter->display_id(ticket);
}

void Blocks::adopt(const StoredFleet& stored, Time now) {
    last_id_ = stored.last_block;
    for (const auto& [status, spec] : stored.blocks) {
        const Block& block = *(blocks_[status.id] = std::make_shared<Block>(
                                   spec, services_.directory.block(status.id), services_.relays));
        services_.planner.add_block(status.id, block_terms_of(block.plan, spec.pool()), now);
        services_.planner.block_changed(status, now);
        if (block.relay) services_.catalog.settle_abroad(status.id, spec.foothold());
        services_.fleet.adopt(status, block.plan.submitter->traits().pace, now);
        had_nodes_ |= status.had_nodes;
        try {
            const KeyPair keys =
                KeyPair::from_secret(read_connection_file(block.connection_file).secret_key);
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
    const Path directory = services_.directory.block(id);
    spec.set_job_name(job_name_for(files_of(spec, directory)));
    const auto block = std::make_shared<Block>(std::move(spec), directory, services_.relays);
    make_private_directory(directory);
    admit(id, *block, KeyPair::generate(), block->plan.site.pilot.listen);

    blocks_[last_id_ = id] = block;
    services_.fleet.add(id, block->plan.submitter->traits().pace, now);
    services_.planner.add_block(id, block_terms_of(block->plan, block->spec.pool()), now);
    if (block->relay) services_.catalog.settle_abroad(id, block->spec.foothold());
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
    const bool is_local = block.plan.owner == &local_scheduler() || block.relay;
    write_connection_file(
        block.connection_file,
        services_.gateway.admit_block(id, keys, block.relay ? Words() : listen, is_local));
}

void Blocks::advance(Time now) {
    for (const auto& [id, block] : blocks_) {
        if (block->relay) services_.fleet.note_connection(id, block->relay->trouble(), now);
    }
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
        services_.planner.block_changed(status, now);
        if (!status.reason.starts_with(core::kNoNews)) {
            unheard_of_.erase(status.id);
        } else if (unheard_of_.insert(status.id).second) {
            spdlog::warn("block {}: {}", status.id, printable(status.reason));
        }
        if (!status.is_over()) continue;
        spdlog::info("block {} is over: {}", status.id, printable(status.reason));
        services_.catalog.forget_block(status.id);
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
            try {
                block->plan.submitter->cancel(*block->host, {ticket});
            } catch (const Error& error) {
                spdlog::error("cannot cancel job {}: {}", printable(ticket),
                              printable(error.what()));
            }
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
    std::map<std::tuple<const Scheduler*, const RemoteHost*, std::string_view, BlockId>,
             std::vector<Errand>>
        batches;
    for (const core::SchedulerCall& call : calls) {
        const std::shared_ptr<const Block>& block = blocks_.at(call.block);
        const std::uint32_t up = services_.dispatcher.use_of(call.block).nodes;
        const BlockId alone = call.kind == core::SchedulerCall::Kind::kSubmit ? call.block : 0;
        batches[{block->plan.submitter, block->relay.get(), block->spec.environment(), alone}]
            .push_back({call, block, up > 0 && up < block->plan.rendering.nodes});
    }
    // Not joined: a scheduler that hangs holds up nothing else, not even the coordinator's end.
    for (auto& [kind, batch] : batches) {
        std::thread([postbox = postbox_, root = services_.directory.root, &fleet = services_.fleet,
                     errands = std::move(batch)] {
            Host& host = *errands.front().block->host;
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
        const Block& block = *errand.block;
        plan.write_files(host, block.spec,
                         block.relay ? Path(block.spec.foothold().directory()) : root);
        if (block.relay) {
            Connection connection = read_connection_file(block.connection_file);
            connection.endpoints = block.relay->endpoints();
            connection.directory = block.spec.foothold().directory();
            host.write(plan.files.connection(), text_of(connection));
        }
        submission = plan.submitter->submit(host, plan.rendering, plan.job);
    } catch (const HostAway& error) {
        submission = {.verdict = Submission::Verdict::kNotSent, .words = error.what()};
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
    for (const auto& [call, block, lacks_nodes] : errands) {
        if (call.kind == core::SchedulerCall::Kind::kCancelAndPoll) unwanted.push_back(call.ticket);
        queries.push_back({block->plan.job.name, call.ticket});
    }
    std::vector<Sighting> sightings;
    Words last_words(errands.size());
    try {
        if (!unwanted.empty()) scheduler.cancel(host, unwanted);
        sightings = scheduler.poll(host, queries);
        for (std::size_t index = 0; index < errands.size(); ++index) {
            // A user can look at a fixed block's reason and decide; a site must move on.
            if (sightings.at(index).is_hopeless() && errands[index].block->spec.pool() != 0)
                sightings[index].state = Sighting::State::kBroken;
            if (sightings.at(index).state == Sighting::State::kGone || errands[index].lacks_nodes)
                last_words[index] = errands[index].block->plan.last_words(host);
        }
    } catch (const Error& error) {
        sightings.assign(errands.size(), {.words = error.what()});
    }
    std::vector<std::tuple<BlockId, Sighting, std::string>> news;
    news.reserve(errands.size());
    for (std::size_t index = 0; index < errands.size(); ++index)
        news.emplace_back(errands[index].call.block, sightings[index], last_words[index]);
    return [&fleet, news = std::move(news)] {
        for (const auto& [id, sighting, words] : news)
            fleet.polled(id, sighting, words, current_time());
    };
}

}  // namespace pilot
