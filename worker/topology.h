#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

struct hwloc_topology;

namespace pilot {

/// The kernel's numbers of logical CPUs.
using Cpus = std::vector<std::uint32_t>;

/// This machine's processors, read once and inherited by the workers.
class Topology {
public:
    Topology();

    /// Those that this process may use, neighbours next to each other, and at most `limit`.
    Cpus usable_cpus(std::optional<std::uint32_t> limit) const;
    /// Binds this process, and so the children that it will have.
    void pin(const Cpus& cpus) const;

private:
    std::shared_ptr<hwloc_topology> topology_;
};

/// Disjoint runs of `cpus`, as even as can be. Where workers outnumber CPUs, each has one.
std::vector<Cpus> share_out(const Cpus& cpus, std::uint32_t workers);

}  // namespace pilot
