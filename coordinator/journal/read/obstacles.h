#pragma once

#include <map>
#include <vector>

#include "common/duration.h"
#include "common/model/shape.h"
#include "coordinator/journal/read/selection.h"

namespace pilot {

/// What the pilot's blocks have, or may have once their nodes have joined.
class Feasibility {
public:
    explicit Feasibility(Journal& journal) : journal_(journal) {}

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
    std::string describe_obstacle(const Shape& shape, Duration time, const char* option) const;
    bool can_hold(const Shape& shape, Duration time) const;
    template <typename Measure>
    auto most(const Measure& measure) const;
    std::uint64_t most_ranks(const Shape& shape) const;

    Journal& journal_;
    bool is_open_ended_ = false;
    std::vector<std::vector<Node>> blocks_;  // loaded when they are first needed
    std::map<std::pair<Shape, Duration>, std::string> obstacles_;
};

wire::JobSpec spec_of(Journal& journal, JobId job);

struct Obstacles {
    /// That of the first selected job that does not run, or of a job that it waits for.
    std::string first;
    /// Whether no unfinished job of the selection can start on any block that is there or may come.
    bool block_all = false;
};

Obstacles find_obstacles(Journal& journal, const Selection& selection);

/// Words about the first task of these jobs that block after block has ended under; else nothing.
std::string remark_on_evictions(Journal& journal, Range jobs);

}  // namespace pilot
