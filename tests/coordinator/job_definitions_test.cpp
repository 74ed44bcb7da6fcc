#include "coordinator/agents/job_definitions.h"

#include <gtest/gtest.h>

#include "common/size.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

class JobDefinitionsTest : public testing::Test {
protected:
    /// Returns the text that it has handed over, which expires once nothing holds it.
    std::weak_ptr<const std::string> add(JobId id, const std::string& environment) {
        wire::TaskList tasks;
        set_numbering(tasks, Numbering::parse("1"));
        const auto text = std::make_shared<const std::string>(environment);
        definitions_.add(id, {}, text, tasks);
        return text;
    }

    std::string environment_of(JobId id) const {
        JobDefinitions::Known known;
        return definitions_.definition(id, 1, known).environment();
    }

    JobDefinitions definitions_;
};

TEST_F(JobDefinitionsTest, OnlyTheLatestEnvironmentOutlastsItsJobs) {
    const auto first = add(1, "A=1");
    const auto second = add(2, "A=2");
    definitions_.remove(1);
    EXPECT_FALSE(first.expired());
    definitions_.remove(2);
    EXPECT_TRUE(first.expired());
    EXPECT_FALSE(second.expired());
}

TEST_F(JobDefinitionsTest, AnEnvironmentThatIsUsedAgainStaysWithItsNewJob) {
    const auto first = add(1, "A=1");
    definitions_.remove(1);
    add(2, "A=1");
    add(3, "A=3");
    definitions_.remove(3);
    ASSERT_FALSE(first.expired());
    EXPECT_EQ(environment_of(2), "A=1");
}

TEST_F(JobDefinitionsTest, ALargeEnvironmentGoesWithItsLastJob) {
    const auto large = add(1, std::string(2 * kMiB, 'x'));
    definitions_.remove(1);
    EXPECT_TRUE(large.expired());
}

}  // namespace
}  // namespace pilot
