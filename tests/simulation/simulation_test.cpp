// Faults drawn from a seed, against the real bookkeeping of the coordinator and of the agents.
// PILOT_SEEDS=FIRST-LAST chooses the seeds.
#include "common/numbering.h"
#include "common/os/environment.h"
#include "tests/simulation/hub.h"

namespace pilot::simulation {
namespace {

constexpr Duration kStep = 200ms;
constexpr Duration kStormy = 30s;
constexpr Duration kTimeToFinish = 20min;

class Simulation {
public:
    explicit Simulation(std::uint64_t seed) : dice_(seed), harms_nodes_(!dice_.one_in(3)) {
        if (dice_.one_in(2)) disk_.pool = {.id = 1};
    }

    void run() {
        for (; now_ < Time(kStormy); step(true)) {
            if (dice_.one_in(20)) act_as_user();
            if (dice_.one_in(12)) strike();
        }
        const auto is_over = [](const auto& task) { return task.second.is_over(); };
        for (; !hub_ || !std::ranges::all_of(disk_.tasks, is_over); step(false))
            require(now_ < Time(kTimeToFinish), "all finishes once faults stop");
        // A node that hangs may have been given up before it has noticed.
        has_lost_node_ |= disk_.nodes.size() < disk_.last_node;
        for (const auto& [task, runs] : ledger_.runs) {
            require(
                has_lost_node_ || std::cmp_less_equal(runs, disk_.tasks.at(task).history.attempts),
                "no result is lost");
        }
        is_stopping_ = true;
        step(false);
        hub_->autoscaler.remove_pool(1);
        hub_->block_tracker.release_all(now_);
        for (; !hub_->block_tracker.empty(); step(false))
            require(now_ < Time(2 * kTimeToFinish), "the pilot stops");
        for (const auto& [block, is_live] : batch_jobs_)
            require(!is_live, "no block is left behind");
    }

private:
    void step(bool is_stormy) {
        now_ += kStep;
        if (hub_ && hub_->is_paused && !is_stopping_) hub_.reset();
        if (!hub_ && (!is_stormy || dice_.one_in(harms_nodes_ ? 8 : 2)))
            hub_.emplace(disk_, ledger_, dice_, now_);
        for (Machine& machine : machines_) {
            const bool was_dead = machine.is_dead();
            if (WirePtr connection = machine.step(now_, hub_.has_value()))
                hub_->accept(std::move(connection), machine.block());
            has_lost_node_ |= machine.is_dead() && !was_dead;
        }
        // As a user would, give up a block that has lost a node.
        for (const Machine& machine : machines_) {
            if (machine.is_dead() && !is_stormy) end_job(machine.block());
        }
        if (!hub_) return;
        if (!is_stopping_ && !disk_.pool && hub_->block_tracker.statuses().size() < kMaxBlocks)
            hub_->add_block(now_);
        hub_->step(now_, !is_stormy || !dice_.one_in(3));
        std::erase_if(hub_->calls, [&](const core::SchedulerCall& call) {
            return !dice_.one_in(3) && answer(call, is_stormy);
        });
    }

    bool answer(const core::SchedulerCall& call, bool is_stormy) {
        using Kind = core::SchedulerCall::Kind;
        const bool is_sick = is_stormy && dice_.one_in(4);
        if (call.kind == Kind::kSubmit) {
            require(batch_jobs_.emplace(call.block, true).second, "no block is submitted twice");
            require(std::ranges::count_if(batch_jobs_,
                                          [](const auto& job) { return job.second; }) <= kMaxBlocks,
                    "max_blocks holds");
            for (std::uint32_t node = 0; node < kNodesPerBlock; ++node)
                machines_.emplace_back(call.block, std::to_string(machines_.size()), ledger_, dice_,
                                       now_);
            hub_->block_tracker.submitted(
                call.block,
                is_sick ? Submission() : Submission{Submission::Verdict::kAccepted, "ticket"},
                now_);
            return true;
        }
        if (call.kind == Kind::kCancelAndPoll) end_job(call.block);
        PollResult poll_result{.state = PollResult::State::kGone};
        if (is_sick && dice_.one_in(2)) poll_result.state = PollResult::State::kNoAnswer;
        if (!is_sick && batch_jobs_.contains(call.block)) {
            poll_result = {
                batch_jobs_.at(call.block) ? PollResult::State::kRunning : PollResult::State::kGone,
                "ticket", "", true};
        }
        hub_->block_tracker.polled(call.block, poll_result, "", now_);
        return true;
    }

    void end_job(BlockId block) {
        if (!std::exchange(batch_jobs_.at(block), false)) return;
        has_lost_node_ |= !is_stopping_;
        for (Machine& machine : machines_) {
            if (machine.block() == block) machine.die();
        }
    }

    void act_as_user() {
        if (!hub_) return;
        if (dice_.one_in(4)) {
            hub_->dispatcher.cancel(1 + dice_.below(disk_.jobs.size() + 1),
                                    {dice_.below(10), dice_.below(40)}, core::CancelCause::kUser);
            return;
        }
        core::JobRules rules{.priority = static_cast<std::int32_t>(dice_.below(3)),
                             .retries = static_cast<std::uint32_t>(dice_.below(3)),
                             .max_fails = dice_.one_in(4) ? 2U : 0U};
        if (dice_.one_in(3))
            rules.shape.ranks = static_cast<std::uint32_t>(
                1 + dice_.below(std::uint64_t{kWorkers} * kNodesPerBlock));
        if (dice_.one_in(3)) rules.time_limit = std::chrono::seconds(20 + dice_.below(40));
        hub_->store([this, rules, size = 1 + dice_.below(rules.shape.is_plain() ? 30 : 4)] {
            const JobId job = disk_.jobs.size() + 1;
            if (job > 1 && dice_.one_in(3)) disk_.after[job] = 1 + dice_.below(job - 1);
            disk_.jobs[job] = rules;
            for (Position position = 0; position < size; ++position)
                disk_.tasks[{job, position}] = {};
            hub_->dispatcher.add(disk_.snapshot_of(job));
        });
    }

    void strike() {
        if (dice_.one_in(3) || machines_.empty()) return hub_.reset();
        Machine& victim = *std::next(machines_.begin(),
                                     static_cast<std::ptrdiff_t>(dice_.below(machines_.size())));
        if (victim.is_dead()) return;
        const std::uint64_t kind = dice_.below(harms_nodes_ ? 6 : 2);
        has_lost_node_ |= kind > 2;
        if (kind <= 2)
            victim.isolate(now_ + std::chrono::milliseconds(dice_.below(kind == 2 ? 20'000 : 1000)),
                           dice_.one_in(2));
        if (kind == 3) victim.restart_agent(now_);
        if (kind == 4) victim.die();
        if (kind == 5) end_job(victim.block());
    }

    Dice dice_;
    bool harms_nodes_;
    Time now_;
    Ledger ledger_;
    Disk disk_;
    std::optional<Hub> hub_;
    std::list<Machine> machines_;
    std::map<BlockId, bool> batch_jobs_;  // whether each is alive

    bool has_lost_node_ = false;
    bool is_stopping_ = false;
};

TEST(Simulation, KeepsEveryPromiseUnderRandomFaults) {
    const std::string chosen = value_of(current_environment(), "PILOT_SEEDS");
    const Numbering seeds = Numbering::parse(chosen.empty() ? "1-300" : chosen);
    for (Position index = 0; index < seeds.size(); ++index) {
        try {
            Simulation(seeds.number_at(index)).run();
        } catch (const std::exception& error) {
            FAIL() << "seed " << seeds.number_at(index) << ": " << error.what();
        }
    }
}

}  // namespace
}  // namespace pilot::simulation
