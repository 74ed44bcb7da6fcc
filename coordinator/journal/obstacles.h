#pragma once

#include <vector>

#include "common/duration.h"
#include "common/shape.h"
#include "coordinator/journal/selection.h"

namespace pilot {

/// What the pilot's blocks have, or may have once their nodes have joined.
class Prospects {
public:
    explicit Prospects(Journal& journal) : journal_(journal) {}

    /// Why no block can hold such a task, in words. Empty if one can, or if there is no block.
    std::string obstacle_to(const wire::JobSpec& spec);

    /// After that: whether users may yet start any number of nodes by hand.
    bool is_open_ended() const { return is_open_ended_; }

private:
    struct Node {
        Capacity capacity;
        Duration time_left = Duration::max();
    };

    void load();
    bool can_hold(const Shape& shape, Duration time) const;
    template <typename Measure>
    auto most(const Measure& measure) const;
    std::uint64_t most_ranks(const Shape& shape) const;

    Journal& journal_;
    bool is_open_ended_ = false;
    std::vector<std::vector<Node>> blocks_;  // loaded when they are first needed
};

wire::JobSpec spec_of(Journal& journal, JobId job);

/// That of the first selected job that has waiting tasks, with the job's id.
std::string first_obstacle(Journal& journal, const Selection& selection);

}  // namespace pilot
