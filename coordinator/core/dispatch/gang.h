#pragma once

#include <optional>
#include <vector>

#include "common/model/shape.h"
#include "coordinator/core/outcome.h"

namespace pilot::core {

/// An attempt that holds a set of workers, on one node or on several. It has a part on each, and
/// ends when all of them have. The first part to go wrong gives it its outcome.
struct Gang {
    struct Part {
        NodeId node = 0;
        std::uint32_t ranks = 0;
        Resources booked;  // nothing for a guest
        std::vector<std::uint32_t>
            seats;  // of a guest: which of its host's ranks lend their workers
        std::vector<std::uint32_t> workers;  // as the node has chosen them
        bool is_done = false;
    };

    /// What a node says of MPI when its part ends.
    struct MpiSigns {
        bool loaded = false;
        bool contacted = false;
    };

    std::optional<std::size_t> part_on(NodeId node) const;
    std::uint32_t size() const;
    bool is_over() const;
    /// Whether its remaining parts must be ended.
    bool is_decided() const { return decider || verdict; }

    void end_part(std::size_t part, Outcome outcome, MpiSigns signs, bool is_launcher);
    /// Once it is over.
    Outcome outcome() const;
    NodeId answering_node() const { return parts.at(decider.value_or(0)).node; }

    std::uint32_t attempt = 0;
    std::vector<Part> parts;  // in the order of their ranks
    bool has_started = false;
    std::optional<std::size_t> decider;
    std::optional<Outcome> verdict;
    Outcome totals;  // times and usage
    MpiSigns mpi;
};

}  // namespace pilot::core
