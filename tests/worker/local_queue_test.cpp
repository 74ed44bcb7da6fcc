#include "worker/agent/core/local_queue.h"

#include "tests/support.h"
#include "worker/agent/core/outbox.h"
#include "worker/agent/node_files.h"

namespace pilot::node {
namespace {

using testing::ElementsAre;

class LocalQueueTest : public testing::Test {
protected:
    /// The node has 8 bytes of memory, and two cards.
    void boot(std::uint32_t slots, Time deadline = kNever) {
        hardware_ = {
            .workers = std::vector<Hardware::Worker>(slots), .memory = 8, .gpus = {{}, {}}};
        table_.emplace(hardware_, [this](std::uint32_t /*slot*/) { return next_spare_++; });
        queue_.emplace(*table_, deadline);
    }
    WorkerTable& table() { return table_.value(); }
    LocalQueue& queue() { return queue_.value(); }

    void grant(JobId job, Position count, const Resources& each = {1}, std::uint32_t depth = 0,
               TaskLimits limits = {}) {
        for (Position position = 0; position < count; ++position)
            queue().grant({.id = {job, position}, .limits = limits}, each, depth);
    }

    /// Returns the job of each task that starts.
    std::vector<JobId> start() {
        std::vector<JobId> jobs;
        for (const Assignment& each : queue().advance(Time()).start)
            jobs.push_back(each.task.id.job);
        return jobs;
    }

    std::uint32_t card_of(WorkerIndex worker) {
        return *table().at(worker).allocation.value().bindings.at(0).gpus.begin();
    }

private:
    Hardware hardware_;
    std::optional<WorkerTable> table_;
    std::optional<LocalQueue> queue_;
    WorkerIndex next_spare_ = 100;
};

TEST(Allocator, GivesACardWithTheSlotThatHadItLast) {
    const Hardware hardware{.workers = std::vector<Hardware::Worker>(8), .gpus = {{}, {}, {}, {}}};
    Allocator allocator(hardware);
    const Resources each{.workers = 1, .gpus = kUnit};
    std::vector<Allocation> first(4);
    for (Allocation& allocation : first) allocation = {each, allocator.take(each, 1)};
    for (const std::size_t index : {0U, 1U, 3U}) allocator.give_back(first[index]);

    EXPECT_THAT(allocator.take({.workers = 1}, 1).at(0).workers, ElementsAre(4));
    for (const std::size_t index : {0U, 1U, 3U}) {
        const Binding again = allocator.take(each, 1).at(0);
        EXPECT_EQ(again.workers, first[index].bindings.at(0).workers);
        EXPECT_EQ(again.gpus, first[index].bindings.at(0).gpus);
    }
}

TEST_F(LocalQueueTest, RevokesFromTheBackOfOneClass) {
    boot(1);
    grant(1, 4);
    grant(2, 2, {.workers = 1, .memory = 1});
    start();
    queue().revoke(2, Resources{1});
    const TaskSets returned = queue().advance(Time()).returned;
    EXPECT_THAT(returned.at(1).ranges(), ElementsAre(Range{2, 4}));
    EXPECT_FALSE(returned.contains(2));
}

TEST_F(LocalQueueTest, GivesPipelinedTasksOnlyAfterAShortTask) {
    boot(1);
    grant(1, 9, {.workers = 1, .gpus = 2 * kUnit});
    EXPECT_EQ(start().size(), 1);
    queue().ended(0, false);
    EXPECT_EQ(start().size(), 1);
    queue().ended(0, false, 3ms);
    EXPECT_EQ(start().size(), 4);
    EXPECT_EQ(queue().slack(), 9ms);
    queue().declined(0, 2);  // the third was still on its way
    EXPECT_THAT(queue().advance(Time()).returned.at(1).ranges(), ElementsAre(Range{3, 5}));
    queue().ended(0, false);
    EXPECT_EQ(queue().task_of(0)->id.position, 5);
    EXPECT_EQ(queue().slack(), 0s);
}

TEST_F(LocalQueueTest, ReturnsATaskWhoseTimeRanOutWhileItWaited) {
    boot(1, Time(15s));
    grant(1, 2, {1}, 0, {.time_limit = 10s});
    start();
    queue().ended(0, false);
    EXPECT_THAT(queue().advance(Time(6s)).returned.at(1).ranges(), ElementsAre(Range::of(1)));
    EXPECT_TRUE(queue().is_idle());
}

TEST_F(LocalQueueTest, PacksSharesOnFewCards) {
    boot(8);
    grant(1, 1, {.workers = 1, .gpus = kUnit * 6 / 10});
    grant(2, 1, {.workers = 1, .gpus = kUnit / 2});
    grant(3, 1, {.workers = 1, .gpus = kUnit * 4 / 10});
    grant(4, 2, {.workers = 1, .gpus = kUnit / 2});
    EXPECT_THAT(start(), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT((std::array{card_of(0), card_of(1), card_of(2), card_of(3)}),
                ElementsAre(0, 1, 0, 1));
}

TEST_F(LocalQueueTest, GivesBackAShareThatOnlyTheRestsOfTwoCardsCouldHold) {
    boot(8);
    grant(1, 3, {.workers = 1, .gpus = kUnit * 6 / 10});
    grant(2, 1, {.workers = 1, .gpus = kUnit / 2});
    const TaskSets returned = queue().advance(Time()).returned;
    EXPECT_FALSE(returned.contains(1));
    EXPECT_TRUE(returned.contains(2));
}

TEST_F(LocalQueueTest, ATaskThatLacksMemoryHoldsUpOnlyOthersThatNeedMemory) {
    boot(4);
    grant(1, 2, {.workers = 1, .memory = 5});
    grant(2, 1, {.workers = 1, .memory = 1});
    grant(3, 1);
    EXPECT_THAT(start(), ElementsAre(1, 3));
    queue().ended(0, false);
    EXPECT_THAT(start(), ElementsAre(1, 2));
}

TEST_F(LocalQueueTest, NarrowTasksDoNotStarveAWideOne) {
    boot(2);
    grant(1, 1);
    grant(2, 1, {2});
    grant(3, 9);
    EXPECT_THAT(start(), ElementsAre(1));
    queue().ended(0, false, 1ms);
    EXPECT_THAT(start(), ElementsAre(2));
}

TEST_F(LocalQueueTest, ALenderKeepsItsMemoryAndHasItsSlotBackBeforeAnyOtherTask) {
    boot(1);
    grant(1, 1, {.workers = 1, .memory = 8});
    start();
    table().lend(0);
    grant(2, 1, {.workers = 1, .memory = 1}, 1);
    grant(3, 2, {1}, 1);
    const std::vector<Assignment> started = queue().advance(Time()).start;
    ASSERT_EQ(started.size(), 1);
    EXPECT_EQ(started[0].task.id.job, 3);
    EXPECT_EQ(started[0].worker, 100);

    table().claim(0);
    EXPECT_THAT(table().take_resumed(), testing::IsEmpty());
    queue().ended(100, false);
    EXPECT_THAT(start(), testing::IsEmpty());
    EXPECT_THAT(table().take_resumed(), ElementsAre(0));
    EXPECT_THAT(table().take_idle_spares(), ElementsAre(100));
}

TEST(Outbox, PacesReportsAndKeepsThemUntilStored) {
    NodeFiles files;
    Outbox outbox(files);
    const auto next_report = [&] {
        wire::Report report;
        EXPECT_TRUE(report.ParseFromString(outbox.take_unsent().value()));
        return report;
    };
    const Time now(1h);
    outbox.draft().mutable_holdings();
    outbox.seal(now - 5ms);
    EXPECT_EQ(outbox.next_due(), now) << "a quiet node waits only for the end of a short subjob";
    outbox.seal(now);
    EXPECT_TRUE(next_report().has_holdings());
    outbox.draft();
    outbox.seal(now + 1ms);
    EXPECT_FALSE(outbox.take_unsent());
    outbox.flush_soon();
    outbox.seal(now + 1ms);
    outbox.rewind();
    EXPECT_FALSE(next_report().has_holdings());
    outbox.acknowledge(1);
    EXPECT_EQ(next_report().sequence(), 2);
}

}  // namespace
}  // namespace pilot::node
