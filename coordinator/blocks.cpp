#include "coordinator/blocks.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "bootstrap/host.h"
#include "common/system.h"
#include "common/text.h"
#include "proto/block.pb.h"

namespace pilot {
namespace {

constexpr std::size_t kLastWordsBytes = 4 * kKiB;
constexpr std::size_t kLastWordsLines = 8;

wire::Promise promise_of(const Site& site) {
    const SchedulerRequest& request = site.request;
    wire::Promise promise;
    if (site.pilot.per_node) promise.set_workers(*site.pilot.per_node);
    if (request.cores_per_node) promise.set_cores(*request.cores_per_node);
    if (request.gpus_per_node > 0) promise.set_gpus(request.gpus_per_node);
    if (request.memory_per_node) promise.set_memory(*request.memory_per_node);
    if (request.walltime) promise.set_seconds(to_seconds(*request.walltime));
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
        services_.fleet.adopt(status, block.plan.submitter->pace(), now);
        try {
            admit(status.id, block,
                  KeyPair::from_secret(read_connection_file(block.files.connection()).secret_key));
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
    write_files(*block);
    admit(id, *block, KeyPair::generate());

    blocks_[last_id_ = id] = block;
    services_.fleet.add(id, block->plan.submitter->pace(), now);
    services_.journal.post([id, block](Journal& journal) {
        add_block(journal, id, block->spec, block->plan.nodes, promise_of(block->plan.site));
        return nullptr;
    });
    spdlog::info("block {}: {}", id, printable(shell_join(block->plan.argv)));
    return id;
}

void Blocks::admit(BlockId id, const Block& block, const KeyPair& keys) {
    const bool is_local = block.plan.owner == &local_scheduler();
    write_connection_file(
        block.files.connection(),
        services_.gateway.admit_block(id, keys, block.plan.site.pilot.listen, is_local));
}

void Blocks::write_files(const Block& block) const {
    const Site& site = block.plan.site;
    wire::BlockOptions options;
    options.set_scheduler(std::string(block.plan.owner->name()));
    options.set_pilot_directory(services_.directory.root);
    options.set_umask(block.spec.umask());
    options.set_per_node(site.pilot.per_node.value_or(0));
    options.set_lease_seconds(to_seconds(site.pilot.lease));
    options.set_walltime_seconds(to_seconds(site.request.walltime.value_or(0s)));
    for (const std::string& line : site.pilot.setup) options.add_setup(line);

    make_private_directory(block.files.directory);
    write_private_file(block.files.options(), options.SerializeAsString());
    write_private_file(block.files.script(), block.plan.script);
    ::chmod(block.files.script().c_str(), 0700);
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
        if (!status.is_over()) continue;
        spdlog::info("block {} is over: {}", status.id, printable(status.reason));
        blocks_.erase(status.id);
        calls_.erase(status.id);
    }
    if (effects.calls.empty()) return;
    services_.journal.then([this, calls = std::move(effects.calls)] {
        for (const core::SchedulerCall& call : calls) start_call(call);
    });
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

void Blocks::start_call(const core::SchedulerCall& call) {
    calls_[call.block] = std::jthread([this, call, block = blocks_.at(call.block)] {
        services_.loop.post(perform(call, *block));
    });
}

EventLoop::Callback Blocks::perform(const core::SchedulerCall& call, const Block& block) {
    using Kind = core::SchedulerCall::Kind;
    const Scheduler& scheduler = *block.plan.submitter;
    LocalHost host(unpack_environment(block.spec.environment()), block.spec.directory());
    if (call.kind == Kind::kSubmit) {
        Submission submission;
        try {
            submission = scheduler.submit(host, block.plan.argv, block.plan.job);
        } catch (const Error& error) {
            submission = {.verdict = Submission::Verdict::kRefused, .words = error.what()};
        }
        return [this, id = call.block, submission] {
            services_.fleet.submitted(id, submission, current_time());
        };
    }
    Sighting sighting;
    try {
        if (call.kind == Kind::kCancelAndPoll) scheduler.cancel(host, call.ticket);
        sighting = scheduler.poll(host, block.plan.job, call.ticket);
    } catch (const Error& error) {
        sighting = {.words = error.what()};
    }
    const bool is_gone = sighting.state == Sighting::State::kGone;
    const std::string last_words =
        is_gone ? last_lines(read_tail(block.files.log(), kLastWordsBytes), kLastWordsLines) : "";
    return [this, id = call.block, sighting, last_words] {
        services_.fleet.polled(id, sighting, last_words, current_time());
    };
}

}  // namespace pilot
