#include "coordinator/core/fleet.h"

#include "tests/support.h"

namespace pilot::core {
namespace {

using Call = SchedulerCall::Kind;

class FleetTest : public testing::Test {
protected:
    FleetTest() {
        fleet_.add(1, {.soonest = 1s, .latest = 30s}, now_);
        EXPECT_EQ(next_call(), Call::kSubmit);
    }

    Call next_call() { return fleet_.advance(now_ = fleet_.next_due()).calls.at(0).kind; }
    void accept() {
        fleet_.submitted(1, {.verdict = Submission::Verdict::kAccepted, .ticket = "42"}, now_);
    }
    BlockStatus status() const { return fleet_.statuses().at(0); }

    Fleet fleet_;
    Time now_;
};

TEST_F(FleetTest, AJobThatEndsWithoutWorkersHasFailed) {
    accept();
    next_call();
    fleet_.polled(1, {.state = Sighting::State::kGone, .is_certain = true}, "no such module", now_);
    EXPECT_EQ(status().state, BlockState::kFailed);
    EXPECT_THAT(status().reason, testing::HasSubstr("no such module"));
}

TEST_F(FleetTest, AnUnansweredSubmissionIsLookedForAndNotRepeated) {
    fleet_.submitted(1, {.verdict = Submission::Verdict::kUnknown}, now_);
    EXPECT_EQ(next_call(), Call::kPoll);
    fleet_.polled(1, {.state = Sighting::State::kGone}, "", now_);
    EXPECT_EQ(next_call(), Call::kPoll);
    fleet_.polled(1, {.state = Sighting::State::kQueued, .ticket = "42"}, "", now_);
    EXPECT_EQ(status().state, BlockState::kQueued);
    EXPECT_EQ(status().ticket, "42");
}

TEST_F(FleetTest, ABlockWithNodesOutlivesTheSchedulersWord) {
    accept();
    fleet_.node_joined(1);
    next_call();
    fleet_.polled(1, {.state = Sighting::State::kGone}, "", now_);
    EXPECT_EQ(status().state, BlockState::kRunning);
}

TEST_F(FleetTest, AJobThatIsMerelyMissingIsCancelledBeforeItIsGivenUp) {
    accept();
    int polls = 0;
    for (; next_call() == Call::kPoll; ++polls)
        fleet_.polled(1, {.state = Sighting::State::kGone}, "", now_);
    EXPECT_GT(polls, 2);
    EXPECT_EQ(status().state, BlockState::kQueued);
    fleet_.polled(1, {.state = Sighting::State::kGone}, "", now_);
    EXPECT_EQ(status().state, BlockState::kFailed);
}

TEST_F(FleetTest, AReleasedJobIsCancelledUntilItIsGone) {
    fleet_.release_all(now_);
    accept();
    EXPECT_EQ(next_call(), Call::kCancelAndPoll);
    fleet_.polled(1, {.state = Sighting::State::kNoAnswer}, "", now_);
    EXPECT_EQ(next_call(), Call::kCancelAndPoll);
    fleet_.polled(1, {.state = Sighting::State::kGone}, "", now_);
    EXPECT_EQ(status().state, BlockState::kEnded);
}

}  // namespace
}  // namespace pilot::core
