// Replies that a healthy test cluster never gives.
#include "bootstrap/scheduler.h"
#include "tests/support.h"

namespace pilot {
namespace {

class CannedHost final : public Host {
public:
    explicit CannedHost(CommandResult result) : result_(std::move(result)) {}

    const Environment& environment() const override { return environment_; }
    CommandResult run(const std::vector<std::string>& /*argv*/,
                      const Environment& /*environment*/) override {
        return result_;
    }
    std::string start(const std::vector<std::string>& /*argv*/, const Path& /*log*/) override {
        return "";
    }
    bool is_running(const std::string& /*handle*/) override { return false; }
    void terminate(const std::string& /*handle*/) override {}

private:
    CommandResult result_;
    Environment environment_;
};

Submission submit(const CommandResult& result) {
    CannedHost host(result);
    return slurm_scheduler().submit(host, {}, {});
}

Sighting::State poll(const CommandResult& result) {
    CannedHost host(result);
    return slurm_scheduler().poll(host, {}, "42").state;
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
    EXPECT_EQ(poll({.out = "41|RUNNING|None\n42|PENDING|Resources\n"}), kQueued);
    EXPECT_EQ(poll({.out = "42|COMPLETING|None\n"}), kRunning);
    EXPECT_EQ(poll({.out = "42|TIMEOUT|TimeLimit\n"}), kGone);
    EXPECT_EQ(poll({}), kGone);
    EXPECT_EQ(poll({.status = 1, .err = kTimeout}), kNoAnswer);
    EXPECT_EQ(poll({.out = "CLUSTER: beta\n", .err = kTimeout}), kNoAnswer);
}

TEST(Slurm, ANodeListMustAgreeWithTheCount) {
    const Environment inside{
        {"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NODELIST", "n[1-2]"}, {"SLURM_JOB_NUM_NODES", "3"}};
    EXPECT_THAT([&] { slurm_scheduler().allocation(inside); }, refuses_with("names 2 nodes"));
}

}  // namespace
}  // namespace pilot
