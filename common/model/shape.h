// What a task asks of a node, and what a node has.
#pragma once

#include <cstdint>

namespace pilot {

/// Cores, GPUs and memory are for each rank, or for the task if it has no ranks. 0 is "not given".
struct Shape {
    std::uint32_t cores = 0;
    std::uint32_t gpus = 0;
    std::uint64_t memory = 0;
    std::uint32_t ranks = 0;
    std::uint32_t ranks_per_node = 0;
    bool launcher = false;

    bool has_ranks() const { return ranks > 0 || ranks_per_node > 0; }
    /// A plain task needs one worker, any worker, and nothing else.
    bool is_plain() const { return cores <= 1 && gpus == 0 && memory == 0 && !has_ranks(); }
    /// Whether pilot itself starts several processes, or may.
    bool starts_ranks() const { return has_ranks() && !launcher; }
    auto operator<=>(const Shape&) const = default;
};

struct Resources {
    std::uint64_t workers = 0;
    std::uint64_t gpus = 0;
    std::uint64_t memory = 0;

    Resources operator+(const Resources& other) const {
        return {workers + other.workers, gpus + other.gpus, memory + other.memory};
    }
    /// Stops at zero.
    Resources operator-(const Resources& other) const {
        const auto less = [](std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; };
        return {less(workers, other.workers), less(gpus, other.gpus), less(memory, other.memory)};
    }
    Resources operator*(std::uint64_t times) const {
        return {workers * times, gpus * times, memory * times};
    }
    bool covers(const Resources& other) const {
        return workers >= other.workers && gpus >= other.gpus && memory >= other.memory;
    }
    /// An order for containers; covers() says which is more.
    auto operator<=>(const Resources&) const = default;
};

struct Capacity {
    Resources total;
    std::uint64_t cores = 0;
};

}  // namespace pilot
