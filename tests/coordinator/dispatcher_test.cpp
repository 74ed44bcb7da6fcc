#include "coordinator/core/dispatcher.h"

#include "tests/support.h"

namespace pilot::core {
namespace {

class DispatcherTest : public testing::Test {
protected:
    void join(NodeId id, std::uint32_t workers, Time deadline = kNever) {
        dispatcher_.node_joined(
            id, {.block = 1, .capacity = {{workers}, workers}, .lease = 10s, .deadline = deadline},
            now_);
        dispatcher_.reconcile(id, {});
    }

    void submit(JobId id, std::uint64_t tasks, const JobRules& rules = {}) {
        dispatcher_.add({.job = id, .rules = rules, .waiting = {{0, tasks}}});
    }

    void end(NodeId node, TaskId task, std::int32_t code, std::uint32_t attempt = 1) {
        dispatcher_.ended(node, task, attempt, {.exit_code = code, .started = 1, .ended = 1.01});
    }

    void advance() {
        effects_ = dispatcher_.advance(now_);
        dispatcher_.check_invariants();
    }

    template <typename Kind>
    std::vector<Kind> orders_to(NodeId node) const {
        std::vector<Kind> found;
        for (const Order& order : effects_.orders) {
            if (order.node == node && std::holds_alternative<Kind>(order.what))
                found.push_back(std::get<Kind>(order.what));
        }
        return found;
    }

    std::uint64_t granted_to(NodeId node) const {
        std::uint64_t count = 0;
        for (const order::Grant& grant : orders_to<order::Grant>(node)) count += grant.tasks.size();
        return count;
    }

    std::vector<TaskState> outcomes() const {
        std::vector<TaskState> states;
        for (const Record& entry : effects_.records) {
            if (const auto* const ended = std::get_if<record::Ended>(&entry))
                states.push_back(ended->state);
        }
        return states;
    }

    Dispatcher dispatcher_;
    Effects effects_;
    Time now_;
};

TEST_F(DispatcherTest, GrantsAheadOnlyOnceTasksProveShort) {
    join(1, 2);
    submit(1, 1000);
    advance();
    EXPECT_EQ(granted_to(1), 2);
    end(1, {1, 0}, 0);
    advance();
    EXPECT_GT(granted_to(1), 20);
}

TEST_F(DispatcherTest, TakesWorkBackForAnIdleNode) {
    join(1, 1);
    submit(1, 10);
    advance();
    end(1, {1, 0}, 0);
    advance();
    ASSERT_EQ(granted_to(1), 9);
    join(2, 4);
    advance();
    EXPECT_EQ(orders_to<order::Recall>(1).size(), 1);
    EXPECT_EQ(granted_to(2), 0) << "a take-back counts only once it is confirmed";
    dispatcher_.returned(1, 1, {6, 10});
    advance();
    EXPECT_EQ(granted_to(2), 4);
}

TEST_F(DispatcherTest, PlacesATaskOnlyWhereItsTimeIsLeft) {
    join(1, 1, now_ + 5min);
    join(2, 1, now_ + 2h);
    submit(1, 2, {.time_limit = 1h});
    advance();
    EXPECT_EQ(granted_to(1), 0);
    EXPECT_EQ(granted_to(2), 1);
}

TEST_F(DispatcherTest, AnAttemptHasOneOutcome) {
    join(1, 1);
    submit(1, 1, {.retries = 1});
    advance();
    end(1, {1, 0}, 1);
    advance();
    EXPECT_THAT(outcomes(), testing::ElementsAre(TaskState::kWaiting));
    end(1, {1, 0}, 0);
    end(1, {1, 0}, 1, 2);
    advance();
    EXPECT_THAT(outcomes(), testing::ElementsAre(TaskState::kFailed));
    EXPECT_THAT(effects_.retired, testing::ElementsAre(1));
}

TEST_F(DispatcherTest, ASilentNodeKeepsItsTasksForLeaseAndGrace) {
    join(1, 1);
    submit(1, 1);
    advance();
    dispatcher_.started(1, {1, 0}, 1, {});
    now_ += 10s + kLeaseGrace - 1ms;
    join(2, 1);
    dispatcher_.tick(now_);
    advance();
    EXPECT_EQ(granted_to(2), 0);
    dispatcher_.tick(now_ += 1ms);
    advance();
    EXPECT_EQ(orders_to<order::Grant>(2).at(0).attempt, 2);
}

TEST_F(DispatcherTest, ReconcilingGrantsAgainOnlyWhatNeverArrived) {
    join(1, 2);
    submit(1, 2);
    advance();
    dispatcher_.node_joined(1, {.block = 1, .capacity = {{2}, 2}}, now_);
    std::map<JobId, RangeSet> holdings;
    holdings[1].insert(Range::of(0));
    dispatcher_.reconcile(1, holdings);
    advance();
    EXPECT_EQ(orders_to<order::Grant>(1).at(0).tasks, Range::of(1));
    EXPECT_EQ(orders_to<order::Grant>(1).at(0).attempt, 1) << "an unstarted grant is no attempt";
}

TEST_F(DispatcherTest, ACancelledTaskThatComesBackIsNotRun) {
    join(1, 1);
    submit(1, 5);
    advance();
    EXPECT_EQ(dispatcher_.cancel(1, Range::everything(), CancelCause::kUser), 5);
    EXPECT_EQ(dispatcher_.unfinished(), 1);
    dispatcher_.returned(1, 1, Range::of(0));
    advance();
    EXPECT_EQ(granted_to(1), 0);
    EXPECT_EQ(dispatcher_.unfinished(), 0);
}

}  // namespace
}  // namespace pilot::core
