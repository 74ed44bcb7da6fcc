#include "worker/topology.h"

#include <hwloc.h>

#include "common/error.h"

namespace pilot {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;

Bitmap make_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

}  // namespace

Topology::Topology() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) fail_errno("cannot read this machine's topology");
    topology_.reset(topology, hwloc_topology_destroy);
    // These plugins load vendors' libraries, which start threads and probe displays.
    for (const char* const plugin : {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero"}) {
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, plugin);
    }
    if (hwloc_topology_load(topology) != 0) fail_errno("cannot read this machine's topology");
}

Cpus Topology::usable_cpus(std::optional<std::uint32_t> limit) const {
    hwloc_topology_t topology = topology_.get();
    const Bitmap allowed = make_bitmap();
    if (hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_PROCESS) != 0)
        fail_errno("cannot read which CPUs are ours");
    Cpus cpus;
    for (hwloc_obj_t unit = nullptr;
         (unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit)) != nullptr;) {
        if (hwloc_bitmap_isset(allowed.get(), unit->os_index) != 0 && cpus.size() != limit)
            cpus.push_back(unit->os_index);
    }
    if (cpus.empty()) fail("this process may use no CPU of this machine");
    return cpus;
}

void Topology::pin(const Cpus& cpus) const {
    const Bitmap mask = make_bitmap();
    for (const std::uint32_t cpu : cpus) hwloc_bitmap_set(mask.get(), cpu);
    if (hwloc_set_cpubind(topology_.get(), mask.get(), HWLOC_CPUBIND_THREAD) != 0)
        fail_errno("cannot pin a worker to its CPUs");
}

std::vector<Cpus> share_out(const Cpus& cpus, std::uint32_t workers) {
    std::vector<Cpus> shares(workers);
    if (workers > cpus.size()) {
        for (std::size_t worker = 0; worker < workers; ++worker)
            shares[worker] = {cpus[worker % cpus.size()]};
    } else {
        for (std::size_t index = 0; index < cpus.size(); ++index)
            shares[index * workers / cpus.size()].push_back(cpus[index]);
    }
    return shares;
}

}  // namespace pilot
