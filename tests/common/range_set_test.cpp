#include "common/range_set.h"

#include "tests/support.h"

namespace pilot {
namespace {

TEST(RangeSet, BehavesAsASetOfNumbers) {
    Dice dice(3);
    RangeSet set;
    std::set<std::uint64_t> model;
    for (int step = 0; step < 3000; ++step) {
        const std::uint64_t begin = dice.below(100);
        const Range range{begin, begin + dice.below(12)};
        if (dice.one_in(2)) {
            set.insert(range);
            for (std::uint64_t number = range.begin; number < range.end; ++number)
                model.insert(number);
        } else {
            std::uint64_t extracted = 0;
            for (const Range& taken : set.extract(range)) extracted += taken.size();
            ASSERT_EQ(extracted, std::erase_if(model, [&](std::uint64_t number) {
                          return range.contains(number);
                      }));
        }
        ASSERT_EQ(set.size(), model.size());
        for (const Range& run : set.ranges())
            ASSERT_FALSE(model.contains(run.end)) << "runs must not touch";
        for (std::uint64_t number = 0; number < 112; ++number)
            ASSERT_EQ(set.contains(number), model.contains(number));
    }
}

}  // namespace
}  // namespace pilot
