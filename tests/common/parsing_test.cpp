#include "common/duration.h"
#include "common/host_list.h"
#include "common/numbering.h"
#include "common/os/environment.h"
#include "common/text.h"
#include "proto/placeholders.h"
#include "tests/support.h"

namespace pilot {
namespace {

using testing::ElementsAre;

TEST(Duration, ReadsEveryDocumentedForm) {
    EXPECT_EQ(parse_duration("90s"), 90s);
    EXPECT_EQ(parse_duration("1h30m"), 90min);
    EXPECT_EQ(parse_duration("2d"), 48h);
    EXPECT_EQ(parse_duration("36:00:05"), 36h + 5s);
    EXPECT_EQ(parse_duration("1-12:00:00"), 36h);
}

TEST(Duration, RefusesWhatSchedulersReadDifferently) {
    for (const char* const text : {"", "0", "0s", "10", "01:00", "1:xx:00", "1:60:00", "-5m", "5x",
                                   "m", "99999999999999999999d"}) {
        EXPECT_THAT([&] { parse_duration(text); }, refuses_with(fmt::format("'{}'", text)));
    }
}

TEST(Duration, SurvivesFormatting) {
    Dice dice(1);
    for (int round = 0; round < 1000; ++round) {
        const Duration duration = std::chrono::seconds(1 + dice.below(5'000'000));
        EXPECT_EQ(parse_duration(format_duration(duration)), duration);
    }
}

TEST(Size, CountsInPowersOf1024AndNeedsAUnit) {
    EXPECT_EQ(parse_size("64G"), 64 * kGiB);
    EXPECT_EQ(parse_size("1.5GiB"), 1536 * kMiB);
    for (const char* const text : {"64", "G", "-1G", "nanG", "1e30G"})
        EXPECT_THROW(parse_size(text), Error) << text;
}

TEST(HostList, ExpandsRangesWithTheirPadding) {
    EXPECT_THAT(expand_host_list("login,n[08-10,15]"),
                ElementsAre("login", "n08", "n09", "n10", "n15"));
    EXPECT_THAT(expand_host_list("r[1-2]n[9-10].ib"),
                ElementsAre("r1n9.ib", "r1n10.ib", "r2n9.ib", "r2n10.ib"));
}

TEST(HostList, RefusesWhatItCannotRead) {
    for (const char* const list :
         {"", "a,", "n[1-", "n[]", "n[3-1]", "n[a]", "n]", "a b", "n[1-99999][1-99999]"}) {
        EXPECT_THAT([&] { expand_host_list(list); }, refuses_with("node list")) << list;
    }
}

TEST(Numbering, IsTheSortedUnionOfItsParts) {
    Dice dice(2);
    for (int round = 0; round < 500; ++round) {
        std::set<std::uint64_t> expected;
        std::vector<std::string> parts;
        for (std::uint64_t left = 1 + dice.below(4); left > 0; --left) {
            const std::uint64_t first = dice.below(60);
            const std::uint64_t last = first + dice.below(30);
            const std::uint64_t step = 1 + dice.below(3);
            parts.push_back(fmt::format("{}-{}:{}", first, last, step));
            for (std::uint64_t number = first; number <= last; number += step)
                expected.insert(number);
        }
        SCOPED_TRACE(join(parts, ","));
        const Numbering numbering = Numbering::parse(join(parts, ","));
        ASSERT_EQ(numbering.size(), expected.size());
        Position position = 0;
        for (std::uint64_t number = 0; number < 100; ++number) {
            ASSERT_EQ(numbering.position_of(number),
                      expected.contains(number) ? std::optional(position) : std::nullopt);
            if (!expected.contains(number)) continue;
            ASSERT_EQ(numbering.number_at(position++), number);
        }
    }
}

TEST(Text, LinesAreTheSameHoweverTheyEnd) {
    for (const char* const text : {"a\n\nb\n", "a\r\n\r\nb",
                                   "\xEF\xBB\xBF"
                                   "a\r\rb\r"}) {
        EXPECT_THAT(text_lines(text, "list"), ElementsAre("a", "", "b"));
    }
    EXPECT_THAT([] { text_lines(std::string("a\0", 2), "list"); }, refuses_with("UTF-16"));
}

TEST(Text, PrintableKeepsLettersAndSpellsControls) {
    EXPECT_EQ(printable("größe"), "größe");
    for (const char* const text : {"\x1b", "\n", "\xc2\x9b", "\xff"})
        EXPECT_THAT(printable(text), testing::StartsWith("\\"));
}

TEST(Placeholders, ValuesAreNotSearchedAgain) {
    wire::JobSpec spec;
    spec.set_kind(wire::JobSpec::EACH_LINE);
    EXPECT_EQ(variable_for("{}/{task}{x}{", spec, {.number = 7, .line = "{task}"}), "{task}/7{x}{");
}

TEST(EnvironmentChange, GivesAnotherUsersListsTheSameEntries) {
    const auto change = EnvironmentChange::between(
        {{"PATH", "/old:/bin"}, {"OLD", "1"}, {"SAME", "node"}, {"CFLAGS", "-g"}},
        {{"PATH", "/gcc:/bin:/late"},
         {"PYTHONPATH", "/a"},
         {"SAME", "node"},
         {"CFLAGS", "-g -O2"}});
    Environment submitter{{"PATH", "/mine:/old:/bin"},
                          {"OLD", "2"},
                          {"PYTHONPATH", "/b"},
                          {"SAME", "mine"},
                          {"CFLAGS", "-p"}};
    change.apply_to(submitter);
    EXPECT_EQ(submitter, (Environment{{"PATH", "/gcc:/mine:/bin:/late"},
                                      {"PYTHONPATH", "/a:/b"},
                                      {"SAME", "mine"},
                                      {"CFLAGS", "-p -O2"}}));
}

TEST(EnvironmentChange, ReplacesWhatOnlyLooksLikeAList) {
    const Environment after{{"CUDA_PATH", "/cuda-12"}, {"http_proxy", "http://b:80"}};
    Environment submitter{{"CUDA_PATH", "/cuda-11"}, {"http_proxy", "http://c:80"}};
    EnvironmentChange::between({{"http_proxy", "http://a:80"}}, after).apply_to(submitter);
    EXPECT_EQ(submitter, after);
}

}  // namespace
}  // namespace pilot
