#include "tests/fuzz/parsers.h"

#include "tests/support.h"

namespace pilot {
namespace {

TEST(Parsers, AnswerOrRefuseWhateverIsMadeOfTheirOwnWords) {
    const std::vector<std::string> words{
        "0",      "1",          "07",      "59",   "60",  "4294967296", "99999999999999999999",
        "-",      ",",          ":",       "[",    "]",   "n",          "s",
        "m",      "h",          "d",       "G",    ".",   " ",          "\n",
        "|",      ";",          "=",       "cmd=", "put", "get",        "key=",
        "value=", "barrier_in", "PENDING", "\xff", "\r"};
    Dice dice(9);
    for (int round = 0; round < 100'000; ++round) {
        std::string input(1, static_cast<char>(dice.below(fuzz::kParsers)));
        for (std::uint64_t left = dice.below(7); left > 0; --left)
            input += words[dice.below(words.size())];
        ASSERT_NO_THROW(fuzz::try_parser(input)) << printable(input);
    }
}

}  // namespace
}  // namespace pilot
