#pragma once

#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <variant>

#include "common/interned.h"
#include "common/numbering.h"
#include "coordinator/core/effects.h"
#include "proto/client.pb.h"

namespace pilot {

/// Holds what nodes must be told about each job that has unfinished tasks.
class JobDefinitions {
public:
    /// The contexts (environments and functions) that one node caches, with their sizes. The least
    /// recently used comes first.
    using Known = std::list<std::pair<std::string, std::size_t>>;

    /// For a job that is already there, this only replaces the spec, and returns whether an update
    /// or a new script has changed it.
    bool add(JobId id, wire::JobSpec spec, std::shared_ptr<const std::string> environment,
             wire::TaskList tasks);
    bool contains(JobId id) const { return jobs_.contains(id); }
    void remove(JobId id);

    /// Nodes of a remote block get the environment and directory of its login host, and not the
    /// submitter's.
    void set_remote_install(BlockId block, const wire::RemoteInstall& remote_install) {
        remote_installs_[block] = remote_install;
    }
    void forget_block(BlockId block) { remote_installs_.erase(block); }

    /// Returns the definition for one node. It omits a context that the node has, and updates
    /// `known`.
    wire::JobDefinition definition(JobId id, BlockId block, Known& known) const;
    const wire::JobSpec& spec(JobId id) const { return details_of(id).spec; }
    wire::Order::Grant describe(const core::order::Grant& grant) const;

private:
    struct Use {
        std::uint64_t jobs = 0;
        std::string context;
        /// The map's key is a view of this text.
        std::shared_ptr<const std::string> text;
    };
    using Environments = std::map<std::string_view, Use>;

    struct Details {
        Details(wire::JobSpec job_spec, wire::TaskList tasks);

        wire::JobSpec spec;
        Numbering numbering;
        std::string lines;
        std::vector<std::uint32_t> line_starts;
    };
    /// A job without lines stays serialized until it is first needed, which counts when a million
    /// jobs wait. Joined, the two parts are a Submit.
    struct Packed {
        /// This holds the options, which many jobs have alike.
        Interned<std::string> shared;
        std::string own;
    };
    struct Job {
        Environments::iterator environment;
        mutable std::variant<std::unique_ptr<Details>, Packed> contents;
    };

    static Packed pack(wire::JobSpec spec, wire::TaskList tasks);
    Details& details_of(JobId id) const;

    Environments environments_;
    /// This one stays without a job, since calls that come one at a time would each hash it anew.
    std::optional<Environments::iterator> unused_;
    std::map<BlockId, wire::RemoteInstall> remote_installs_;
    std::unordered_map<JobId, Job> jobs_;
};

}  // namespace pilot
