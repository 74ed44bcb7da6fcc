// The coordinator's end of the protocol, with no socket, thread or file.
#include "common/model/nesting.h"
#include "tests/coordinator/server_support.h"
#include "tests/support.h"

namespace pilot {
namespace {

class ServerTest : public testing::Test, public ServerRig {
protected:
    ServerTest() : block_(server->add_block({}, clock.now())) { settle(); }

    /// Returns the request's id, under which its reply will be recorded.
    std::uint64_t ask(wire::Request request) {
        request.set_id(++last_request_);
        server->on_request("client", std::move(request), clock.now());
        return last_request_;
    }

    std::uint64_t submit(JobId after = 0) {
        wire::Request request;
        if (after != 0) {
            request.mutable_submit()->add_after()->set_first(after);
            request.mutable_submit()->mutable_after(0)->set_last(after);
        }
        request.mutable_submit()->mutable_spec()->add_argv("true");
        set_numbering(*request.mutable_submit()->mutable_tasks(), Numbering::parse("1"));
        return ask(request);
    }

    void submit_subjob(std::uint32_t ranks) {
        wire::Request request;
        request.mutable_submit()->mutable_spec()->add_argv("true");
        request.mutable_submit()->mutable_spec()->mutable_shape()->set_ranks(ranks);
        set_numbering(*request.mutable_submit()->mutable_tasks(), Numbering::parse("1"));
        ask(request);
    }

    /// Submits a job as a task of `caller` does, with a depth that the server must not believe.
    const wire::Reply& submit_from(JobId caller) {
        wire::Request request;
        request.mutable_caller()->set_job(caller);
        request.mutable_submit()->mutable_spec()->add_argv("true");
        request.mutable_submit()->mutable_spec()->set_depth(7);
        set_numbering(*request.mutable_submit()->mutable_tasks(), Numbering::parse("1"));
        const std::uint64_t id = ask(request);
        settle();
        return sender.replies.at(id);
    }

    std::uint32_t depth_of(JobId job) { return server->job_definitions().spec(job).depth(); }

    std::uint64_t wait() {
        wire::Request request;
        request.mutable_progress();
        request.set_patience_milliseconds(30'000);
        return ask(request);
    }

    void tell(const wire::FromAgent& message) {
        server->on_agent_message(route(), block_, message, clock.now());
    }

    /// Opens a conversation as the agent of a node with one worker.
    void say_hello(NodeId node) {
        wire::FromAgent message;
        wire::Hello& hello = *message.mutable_hello();
        hello.set_version(kAgentVersion);
        hello.set_node(node);
        hello.set_conversation(++conversation_);
        hello.set_lease_seconds(600);
        hello.mutable_info()->add_workers();
        sender.sent.clear();
        tell(message);
    }

    void report_no_holdings(std::uint64_t sequence = 1) { tell(message_of_no_holdings(sequence)); }

    static wire::FromAgent message_of_no_holdings(std::uint64_t sequence) {
        wire::Report report;
        report.set_sequence(sequence);
        report.mutable_holdings();
        wire::FromAgent message;
        message.set_report(report.SerializeAsString());
        return message;
    }

    void report_success(const std::string& output = "done") { report_exit(0, output); }

    void report_exit(int code, const std::string& output = "") {
        wire::Report report;
        report.set_sequence(2);
        set_attempt(*report.add_output()->mutable_id(), {1, 0}, 1);
        report.mutable_output(0)->set_stream(wire::STDOUT);
        report.mutable_output(0)->set_data(output);
        set_attempt(*report.add_ended()->mutable_id(), {1, 0}, 1);
        report.mutable_ended(0)->mutable_outcome()->set_exit_code(code);
        wire::FromAgent message;
        message.set_report(report.SerializeAsString());
        tell(message);
    }

    void start_task() {
        submit();
        say_hello(0);
        report_no_holdings();
        settle();
    }

    const wire::ToAgent& to_agent() { return sender.sent[route()]; }
    BlockId block() const { return block_; }

private:
    Route route() const { return fmt::format("connection {}", conversation_); }

    BlockId block_;
    std::uint64_t last_request_ = 0;
    std::uint32_t conversation_ = 0;
};

TEST_F(ServerTest, ATaskRunsOnceThoughACrashLosesItsResult) {
    const std::uint64_t submission = submit();
    settle();
    EXPECT_EQ(sender.replies.at(submission).created(), 1);

    say_hello(0);
    report_no_holdings();
    server->advance(clock.now());
    EXPECT_TRUE(sender.sent.empty()) << "nothing is sent before the commit";
    settle();
    const NodeId node = to_agent().welcome();
    ASSERT_EQ(to_agent().orders_size(), 2);
    EXPECT_EQ(to_agent().orders(0).define().id(), 1);
    EXPECT_EQ(to_agent().orders(1).grant().job(), 1);

    report_success();
    server->advance(clock.now());
    queue->work();
    restart();

    const std::uint64_t waiter = wait();
    say_hello(node);
    settle();
    EXPECT_EQ(to_agent().welcome(), node);
    EXPECT_EQ(to_agent().stored(), 1);
    EXPECT_FALSE(sender.replies.contains(waiter));

    report_success();
    settle();
    EXPECT_EQ(to_agent().stored(), 2);
    EXPECT_EQ(sender.replies.at(waiter).counts().succeeded(), 1);
    EXPECT_TRUE(std::ranges::none_of(to_agent().orders(), &wire::Order::has_grant));
}

TEST_F(ServerTest, ALostLaunchIsRepeatedOnceThoughTheNodeReconnectsTwice) {
    const auto launches = [&] {
        return std::ranges::count_if(to_agent().orders(), &wire::Order::has_launch);
    };
    submit_subjob(1);
    say_hello(0);
    report_no_holdings();
    settle();
    ASSERT_EQ(launches(), 1);
    const NodeId node = to_agent().welcome();

    say_hello(node);
    settle();
    report_no_holdings(2);
    say_hello(node);
    settle();
    EXPECT_EQ(launches(), 0) << "the node's holdings would leave out what comes with the welcome";

    report_no_holdings(3);
    settle();
    EXPECT_EQ(launches(), 1);
}

TEST_F(ServerTest, AFetchIsRepeatedAfterTheLaunchThatWasLost) {
    const auto tell_as_peer = [&](const wire::FromAgent& message) {
        server->on_agent_message("peer", block(), message, clock.now());
    };
    wire::FromAgent opening;
    wire::Hello& hello = *opening.mutable_hello();
    hello.set_version(kAgentVersion);
    hello.set_supervisor("peer");
    hello.set_lease_seconds(600);
    hello.mutable_info()->set_name("peer");
    hello.mutable_info()->add_workers();
    opening.MergeFrom(message_of_no_holdings(1));
    tell_as_peer(opening);
    say_hello(0);
    report_no_holdings();
    submit_subjob(2);
    settle();
    const NodeId node = to_agent().welcome();
    const std::uint32_t own_part = to_agent().orders().rbegin()->launch().own_part();

    wire::FromAgent asking;
    set_attempt(*asking.mutable_exchange()->mutable_id(), {1, 0}, 1);
    asking.mutable_exchange()->mutable_fetch()->set_asker(1 - own_part);
    asking.mutable_exchange()->mutable_fetch()->set_owner(own_part);
    tell_as_peer(asking);
    say_hello(node);
    settle();

    sender.sent.clear();
    report_no_holdings(2);
    settle();
    ASSERT_EQ(to_agent().orders_size(), 3);
    EXPECT_TRUE(to_agent().orders(1).has_launch());
    EXPECT_TRUE(to_agent().orders(2).exchange().has_fetch());
}

TEST_F(ServerTest, AWaitEndsWhenTheJobOfTheLastBlockHasEnded) {
    start_task();
    const std::uint64_t waiter = wait();
    schedulers.end_job(block());
    for (int second = 0; second < 20; ++second) {
        clock.time += 1s;
        settle();
    }
    EXPECT_THAT(sender.replies.at(waiter).stranded(), testing::HasSubstr("its job ended"));
    EXPECT_EQ(sender.replies.at(waiter).counts().waiting(), 1);
}

/// The parameters are the exit code of a task, and whether the dispatcher learns of it before the
/// journal sees the submission of a job that depends on it.
class DependencyRace : public ServerTest,
                       public testing::WithParamInterface<std::tuple<int, bool>> {};

TEST_P(DependencyRace, ADependencyThatEndsAsTheJobIsStoredIsNotMissed) {
    const auto [code, ends_first] = GetParam();
    start_task();
    sender.sent.clear();
    submit(1);
    if (!ends_first) queue->work();
    report_exit(code);
    server->advance(clock.now());
    ASSERT_EQ(server->dispatcher().unfinished(), 0) << "the job was stored while it had to wait";
    settle();

    wire::Request request;
    request.mutable_progress();
    const std::uint64_t counter = ask(request);
    settle();
    EXPECT_EQ(sender.replies.at(counter).counts().cancelled(), code == 0 ? 0 : 1);
    EXPECT_EQ(std::ranges::count_if(to_agent().orders(), &wire::Order::has_grant),
              code == 0 ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(ServerTest, DependencyRace,
                         testing::Combine(testing::Values(0, 1), testing::Bool()));

TEST_F(ServerTest, ATaskThatIsQueuedInTheTurnOfABlocksReleaseIsNotSentThere) {
    say_hello(0);
    report_no_holdings();
    settle();
    submit();
    queue->commit();
    ASSERT_EQ(server->dispatcher().unfinished(), 1);
    server->release_block(block(), "it is idle", clock.now());
    settle();
    EXPECT_TRUE(std::ranges::any_of(to_agent().orders(), &wire::Order::has_shut_down));
    EXPECT_TRUE(std::ranges::none_of(to_agent().orders(), &wire::Order::has_grant));
}

TEST_F(ServerTest, JobsNestToALimitThatHoldsAcrossRestarts) {
    JobId job = 0;
    for (std::uint32_t depth = 0; depth <= kMaxDepth; ++depth) {
        job = submit_from(job).created();
        ASSERT_EQ(depth_of(job), depth);
        restart();
    }
    EXPECT_THAT(submit_from(job).refusal(), testing::HasSubstr("nested 16 deep"));
    EXPECT_EQ(depth_of(submit_from(999).created()), 0);
}

TEST_F(ServerTest, AChainOfJobsThatEachEndIsNeverTooDeep) {
    JobId job = submit_from(0).created();
    for (std::uint32_t link = 0; link < 2 * kMaxDepth; ++link) {
        const JobId next = submit_from(job).created();
        ASSERT_NE(next, 0);
        server->dispatcher().cancel(job, Range::everything(), core::CancelCause::kUser);
        settle();
        job = next;
    }
    EXPECT_EQ(depth_of(job), kMaxDepth);
}

TEST_F(ServerTest, ALimitIsAnsweredOnlyOnceACrashWouldKeepIt) {
    wire::Request request;
    request.mutable_set_limit()->set_name("matlab");
    request.mutable_set_limit()->set_amount(kUnit);
    const std::uint64_t lost = ask(request);
    queue->work();
    restart();
    EXPECT_FALSE(sender.replies.contains(lost));
    EXPECT_TRUE(server->dispatcher().limits().all().empty());

    const std::uint64_t kept = ask(request);
    settle();
    EXPECT_EQ(sender.replies.at(kept).refusal(), "");
    restart();
    EXPECT_EQ(server->dispatcher().limits().all().at("matlab").total, kUnit);
}

TEST_F(ServerTest, AJournalInMemoryKeepsLargeOutput) {
    start_task();
    const std::string output(100 * kKiB, 'x');
    report_success(output);
    settle();
    restart();

    wire::Request request;
    request.mutable_output()->add_streams(wire::STDOUT);
    const std::uint64_t reader = ask(request);
    settle();
    ASSERT_EQ(sender.replies.at(reader).output_size(), 1);
    EXPECT_EQ(sender.replies.at(reader).output(0).data(), output);
}

}  // namespace
}  // namespace pilot
