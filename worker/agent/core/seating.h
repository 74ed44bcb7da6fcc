// Which workers and GPUs a gang's ranks get on this node.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace pilot::node {

/// The kernel's numbers of logical CPUs.
using Cpus = std::vector<std::uint32_t>;

/// The part of the machine that the job owns. A domain is a NUMA node, or -1 if that is unknown.
struct Hardware {
    struct Worker {
        Cpus cpus;
        int domain = -1;
    };
    struct Gpu {
        std::string token;  // opaque: what stands for it in `gpu_variables`
        int domain = -1;
    };

    std::vector<Worker> workers;  // neighbours next to each other
    std::uint32_t cores = 0;
    std::uint64_t memory = 0;
    std::vector<Gpu> gpus;
    std::vector<std::string> gpu_variables;  // none on a node that knows of no GPUs

    bool is_oversubscribed() const { return workers.size() > cores; }
};

/// Indexes into Hardware.
struct Seat {
    std::set<std::uint32_t> workers;
    std::set<std::uint32_t> gpus;
};

struct SeatingWish {
    std::uint32_t ranks;
    std::uint32_t workers;  // for each
    std::uint32_t gpus;
};

/// A seat for each rank, out of `free`; none if that is too little. Each rank is kept within one
/// domain, near its GPUs and near the other ranks, as far as that is possible.
std::vector<Seat> choose_seats(const Hardware& hardware, const Seat& free, SeatingWish wish);

}  // namespace pilot::node
