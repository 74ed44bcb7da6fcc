#include "worker/core/roster.h"

#include "tests/support.h"
#include "worker/hardware.h"
#include "worker/outbox.h"

namespace pilot::node {
namespace {

using testing::ElementsAre;

Roster with_tasks(Position count, JobTerms terms = {}, Time deadline = kNever) {
    Roster roster(1, deadline);
    roster.worker_up(0);
    for (Position position = 0; position < count; ++position)
        roster.grant({.id = {1, position}, .terms = terms});
    return roster;
}

TEST(Roster, RecallsFromTheBackAndKeepsWhatCanStart) {
    Roster roster = with_tasks(4);
    roster.recall(9);
    const RosterEffects effects = roster.advance(Time());
    EXPECT_THAT(effects.returned.at(1).ranges(), ElementsAre(Range{1, 4}));
    EXPECT_EQ(effects.start.at(0).task.id.position, 0);
}

TEST(Roster, GivesFollowersOnlyAfterAShortTask) {
    Roster roster = with_tasks(9);
    EXPECT_EQ(roster.advance(Time()).start.size(), 1);
    roster.ended(0, false);
    EXPECT_EQ(roster.advance(Time()).start.size(), 1);
    roster.ended(0, false, 3ms);
    EXPECT_EQ(roster.advance(Time()).start.size(), 4);
    EXPECT_EQ(roster.slack(), 9ms);
    roster.declined(0, 2);  // the third was still on its way
    EXPECT_THAT(roster.advance(Time()).returned.at(1).ranges(), ElementsAre(Range{3, 5}));
    roster.ended(0, false);
    EXPECT_EQ(roster.task_of(0).value().id.position, 5);
    EXPECT_EQ(roster.slack(), 0s);
}

TEST(Roster, ReturnsATaskWhoseTimeRanOutWhileItWaited) {
    Roster roster = with_tasks(2, {.time_limit = 10s}, Time(15s));
    EXPECT_EQ(roster.advance(Time()).start.size(), 1);
    roster.ended(0, false);
    EXPECT_THAT(roster.advance(Time(6s)).returned.at(1).ranges(), ElementsAre(Range::of(1)));
    EXPECT_TRUE(roster.is_idle());
}

TEST(Roster, HoldsTheTaskOfADeadWorkerUntilItIsReplaced) {
    Roster roster = with_tasks(1);
    roster.advance(Time());
    roster.worker_down(0);
    EXPECT_EQ(roster.holdings().size(), 1);
    roster.ended(0, true);
    EXPECT_TRUE(roster.holdings().empty());
}

TEST(Outbox, PacesReportsAndKeepsThemUntilStored) {
    Outbox outbox;
    const Time now(1h);
    outbox.draft().mutable_holdings();
    outbox.seal(now);
    EXPECT_TRUE(outbox.take_unsent().value().has_holdings()) << "a quiet node reports at once";
    outbox.draft();
    outbox.seal(now + 1ms);
    EXPECT_FALSE(outbox.take_unsent());
    outbox.hurry();
    outbox.seal(now + 1ms);
    outbox.rewind();
    EXPECT_FALSE(outbox.take_unsent().value().has_holdings());
    outbox.acknowledge(1);
    EXPECT_EQ(outbox.take_unsent().value().sequence(), 2);
}

TEST(Shares, AreNeighboursAndUseEveryCpu) {
    EXPECT_THAT(share_out({0, 8, 1, 9, 2}, 2), ElementsAre(Cpus{0, 8, 1}, Cpus{9, 2}));
    EXPECT_THAT(share_out({1, 3}, 3), ElementsAre(Cpus{1}, Cpus{3}, Cpus{1}));
}

}  // namespace
}  // namespace pilot::node
