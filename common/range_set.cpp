#include "common/range_set.h"

#include <algorithm>

namespace pilot {

void RangeSet::insert(Range range) {
    if (range.empty()) return;
    auto run = first_ending_after(range.begin == 0 ? 0 : range.begin - 1);
    for (; run != ends_.end() && run->first <= range.end; run = ends_.erase(run)) {
        range = {std::min(range.begin, run->first), std::max(range.end, run->second)};
        size_ -= run->second - run->first;
    }
    ends_.emplace_hint(run, range.begin, range.end);
    size_ += range.size();
}

std::vector<Range> RangeSet::extract(Range range) {
    std::vector<Range> members = within(range);
    for (const Range& part : members) {
        const auto run = std::prev(ends_.upper_bound(part.begin));
        const std::uint64_t end = run->second;
        if (run->first < part.begin) {
            run->second = part.begin;
        } else {
            ends_.erase(run);
        }
        if (part.end < end) ends_.emplace(part.end, end);
        size_ -= part.size();
    }
    return members;
}

std::vector<Range> RangeSet::within(Range range) const {
    std::vector<Range> members;
    if (range.empty()) return members;
    for (auto run = first_ending_after(range.begin); run != ends_.end() && run->first < range.end;
         ++run) {
        members.push_back({std::max(range.begin, run->first), std::min(range.end, run->second)});
    }
    return members;
}

bool RangeSet::contains(std::uint64_t number) const {
    const auto run = first_ending_after(number);
    return run != ends_.end() && run->first <= number;
}

RangeSet::Ends::const_iterator RangeSet::first_ending_after(std::uint64_t number) const {
    const auto next = ends_.upper_bound(number);
    return next != ends_.begin() && std::prev(next)->second > number ? std::prev(next) : next;
}

}  // namespace pilot
