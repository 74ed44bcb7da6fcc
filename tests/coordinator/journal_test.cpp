#include "coordinator/journal/journal.h"

#include "coordinator/journal/forget.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/scan.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/recorder.h"
#include "coordinator/journal/retry.h"
#include "coordinator/ownership.h"
#include "proto/protocol.h"
#include "tests/support.h"

namespace pilot {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class StateTest : public testing::Test {
protected:
    TemporaryDirectory temporary_;
    StateDirectory directory_{temporary_.path()};
};

TEST_F(StateTest, SpansBehaveAsAValueForEachTask) {
    Journal journal(host_clock());
    journal.begin();
    Dice dice(6);
    std::vector<NodeId> model(80);
    for (int step = 0; step < 2000; ++step) {
        const Position first = dice.below(70);
        const Range tasks{first, first + 1 + dice.below(10)};
        const NodeId node = dice.below(3);
        RangeSet changed;
        changed.insert(tasks);
        if (node == 0) {
            changed.extract(Range::of(tasks.begin + dice.below(10)));
            changed.insert(Range::of(dice.below(80)));
            erase_spans(journal.sql(), 1, changed);
        } else {
            put_span(journal.sql(), 1, {.tasks = tasks, .node = node});
        }
        for (Position position = 0; position < model.size(); ++position) {
            if (changed.contains(position)) model[position] = node;
        }
        std::vector<NodeId> stored(model.size());
        for (const Span& span : spans_within(journal.sql(), 1, Range::everything())) {
            for (Position position = span.tasks.begin; position < span.tasks.end; ++position)
                stored.at(position) = span.node;
        }
        ASSERT_EQ(stored, model);
    }
}

TEST_F(StateTest, ScansOfOneQueryFindWhatASearchWouldInAnyOrder) {
    struct Entry {
        JobId job;
        Position position;
        int attempt;

        TaskId task() const { return {job, position}; }
    };
    Database database(":memory:", Database::Access::kWrite);
    database.run_script("CREATE TABLE entries (job, position, attempt)");
    Dice dice(7);
    std::set<TaskId> model;
    while (model.size() < 60) model.insert({dice.below(4), dice.below(40)});
    for (const TaskId task : model)
        database.run("INSERT INTO entries VALUES (?1, ?2, 1), (?1, ?2, 2)", task.job,
                     task.position);

    const char* const sql =
        "SELECT * FROM entries WHERE (job, position) >= (?, ?) ORDER BY 1, 2, 3";
    std::array<Scan<Entry>, 2> scans{{{database, sql}, {database, sql}}};
    TaskId task;
    for (int step = 0; step < 2000; ++step) {
        task.position += dice.below(3);
        if (dice.below(10) == 0) task = {dice.below(5), dice.below(40)};
        Scan<Entry>& scan = scans.at(dice.below(2));
        const Entry* const found = scan.seek(task);
        const auto expected = model.lower_bound(task);
        ASSERT_EQ(found == nullptr, expected == model.end());
        if (found == nullptr) continue;
        ASSERT_EQ(found->task(), *expected);
        ASSERT_EQ(found->attempt, 1);
        if (dice.below(2) == 0) scan.next();
    }
}

TEST_F(StateTest, RaisedMemoryOutlastsRestartsAndRetriesButNotItsJob) {
    Journal journal(host_clock());
    journal.begin();
    wire::Submit submit;
    submit.mutable_spec()->mutable_shape()->set_memory(kMiB);
    set_numbering(*submit.mutable_tasks(), Numbering::parse("1"));
    const JobId job = add_job(journal, submit).snapshot.job;
    const core::record::Cancelled cancelled{job, {0, 1}, core::CancelCause::kUser};

    record(journal, {.records = {core::record::MemoryRaised{job, kGiB}}});
    std::uint64_t recovered = 0;
    load_unfinished_jobs(
        journal, [&](const LiveJob& live) { recovered = live.snapshot.rules.shape.memory; });
    EXPECT_EQ(recovered, kGiB);

    record(journal, {.records = {cancelled}});
    const Selection all(journal, wire::Request());
    const Retried retried = retry_tasks(journal, all, {core::TaskState::kCancelled});
    EXPECT_EQ(retried.jobs.at(0).snapshot.rules.shape.memory, kGiB);
    EXPECT_EQ(spec_of(journal, job).shape().memory(), kMiB);

    record(journal, {.records = {cancelled}});
    ASSERT_TRUE(Forgetting(journal, all).step(journal));
    EXPECT_EQ(journal.sql().value<int>("SELECT count(*) FROM raised_memory"), 0);
}

TEST_F(StateTest, AJournalOfALaterFormatIsRefused) {
    Journal(directory_, Journal::Access::kWrite).sql().run_script("PRAGMA user_version = 999");
    EXPECT_THAT([&] { Journal(directory_, Journal::Access::kWrite); },
                ThrowsMessage<StorageError>(HasSubstr("format 999")));
}

TEST_F(StateTest, ADirectoryHasOneOwnerAtATime) {
    Ownership first(directory_);
    EXPECT_THAT([&] { Ownership{directory_}; }, refuses_with("belongs to the coordinator"));
    first.release();
    const Ownership second(directory_);
    EXPECT_EQ(find_owner(directory_).value().state(), Owner::State::kRunning);
}

}  // namespace
}  // namespace pilot
