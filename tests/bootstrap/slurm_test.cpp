// Replies that a healthy test cluster never gives.
#include "bootstrap/scheduler.h"
#include "tests/canned_host.h"
#include "tests/support.h"

namespace pilot {
namespace {

Submission submit(const CommandResult& result) {
    CannedHost host({result});
    return slurm_scheduler().submit(host, {}, {});
}

Sighting::State poll(const CommandResult& result) {
    CannedHost host({result});
    return slurm_scheduler().poll(host, {{"name", "42"}}).at(0).state;
}

constexpr const char* kTimeout = "error: Socket timed out on send/recv operation";

TEST(Slurm, SubmittingHasThreeOutcomes) {
    using enum Submission::Verdict;
    EXPECT_EQ(submit({.out = "Welcome!\n42;beta\nBye\n"}).ticket, "42;beta");
    EXPECT_EQ(submit({.status = 1, .err = "error: invalid partition"}).verdict, kRefused);
    EXPECT_EQ(submit({.status = 1, .err = kTimeout}).verdict, kUnknown);
    EXPECT_EQ(submit({.status = 137, .timed_out = true}).verdict, kUnknown);
}

TEST(Slurm, AFailedPollIsEvidenceOfNothing) {
    using enum Sighting::State;
    EXPECT_EQ(poll({.out = "41|RUNNING|None|name\n42|PENDING|Resources|name\n"}), kQueued);
    EXPECT_EQ(poll({.out = "42|COMPLETING|None|name\n"}), kRunning);
    EXPECT_EQ(poll({.out = "42|TIMEOUT|TimeLimit|name\n"}), kGone);
    EXPECT_EQ(poll({}), kGone);
    EXPECT_EQ(poll({.status = 1, .err = kTimeout}), kNoAnswer);
    EXPECT_EQ(poll({.out = "CLUSTER: beta\n", .err = kTimeout}), kNoAnswer);
}

TEST(Slurm, ANodeListMustAgreeWithTheCount) {
    const Environment inside{
        {"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NODELIST", "n[1-2]"}, {"SLURM_JOB_NUM_NODES", "3"}};
    CannedHost host({}, inside);
    EXPECT_THAT([&] { slurm_scheduler().nodes(host); }, refuses_with("names 2 nodes"));
}

}  // namespace
}  // namespace pilot
