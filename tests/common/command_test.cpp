#include "common/os/command.h"

#include "common/text.h"
#include "tests/support.h"

namespace pilot {
namespace {

CommandResult shell(const std::string& code, Duration timeout = 60s) {
    return run_command({.argv = {"sh", "-c", code}}, timeout);
}

TEST(Command, GivesStatusAndBothStreams) {
    const CommandResult result = shell("head -c 300000 /dev/zero; echo err >&2; exit 3");
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(result.out, std::string(300'000, '\0'));
    EXPECT_EQ(result.err, "err\n");
}

TEST(Command, IsKilledAfterItsTimeout) { EXPECT_TRUE(shell("sleep 600", 20ms).timed_out); }

TEST(Command, QuotedWordsReachTheProgramUnchanged) {
    for (const std::string word : {"", "a b", "it's", "$(x) `y` \\", "*", "~", "a\nb", "#"}) {
        EXPECT_EQ(shell("printf '<%s>' " + shell_quote(word)).out, "<" + word + ">");
    }
}

}  // namespace
}  // namespace pilot
