#include "coordinator/core/dispatch/range_index.h"

#include <algorithm>
#include <bit>

namespace pilot::core {

void RangeIndex::add(JobId dependent, Range jobs) {
    const Entry entry{std::bit_width(jobs.size()), jobs.begin, jobs.end, dependent};
    entries_.insert(entry);
    by_dependent_.emplace(dependent, entry);
}

void RangeIndex::remove(JobId dependent) {
    while (const auto own = by_dependent_.extract(dependent)) entries_.erase(own.mapped());
}

std::vector<JobId> RangeIndex::dependents_of(JobId job) const {
    std::vector<JobId> found;
    for (auto next = entries_.begin(); next != entries_.end();) {
        const unsigned power = std::get<0>(*next);
        const JobId earliest = job - std::min(job, JobId{1} << power);
        const auto last = entries_.lower_bound({power, job + 1, 0, 0});
        for (next = entries_.lower_bound({power, earliest, 0, 0}); next != last; ++next) {
            if (job < std::get<2>(*next)) found.push_back(std::get<3>(*next));
        }
        next = entries_.lower_bound({power + 1, 0, 0, 0});
    }
    return found;
}

}  // namespace pilot::core
