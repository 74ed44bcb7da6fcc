#pragma once

#include <memory>

#include "worker/mpi/collectives.h"
#include "worker/mpi/pmi1.h"
#include "worker/mpi/pmix_link.h"

namespace pilot {

/// This node's share of an MPI world. It offers each rank PMIx and PMI-1 at once, and notices when
/// one breaks the rules. Ranks are known by their index among the local ones.
class World {
public:
    struct Handlers {
        /// The ranks can be started.
        std::function<void()> on_ready;
        /// The outcome's reason continues "rank N on NODE ...".
        std::function<void(std::uint32_t local, wire::Outcome)> on_fault;
        std::function<void(std::uint32_t local, const std::string& reply)> send_pmi;
        /// It must not run on, and the others must not notice.
        std::function<void(std::uint32_t local)> freeze;
    };

    World(std::string name, const wire::ToPmix::Register& description,
          std::shared_ptr<PmixLink> pmix, Collectives& collectives, Handlers handlers);
    World(const World&) = delete;
    World& operator=(const World&) = delete;
    ~World() { pmix_->leave(name_); }

    const std::string& pmix_variables(std::uint32_t local) const {
        return ranks_.at(local).pmix_variables;
    }
    bool was_contacted() const { return most_connections_ > 0; }

    void hear_pmi(std::uint32_t local, std::string_view bytes) { act(pmi1_.receive(local, bytes)); }
    /// Another node asks for a local rank's data.
    void serve(const wire::Exchange::Fetch& question);
    /// Does what has fallen due, and returns when more will.
    Time advance(Time now);
    /// To be called for every exit, before it is judged otherwise.
    void rank_exited(std::uint32_t local, bool has_succeeded);

private:
    struct Rank {
        std::string pmix_variables;
        std::uint32_t connections = 0;  // a script may run several programs in turn
        bool is_connected = false;
        bool has_exited = false;
    };

    struct Abort {
        std::uint32_t local;
        std::int32_t code;
        Time counts_at = kNever;
    };

    void hear_pmix(const wire::FromPmix& message);
    void take_registration(const wire::FromPmix::Registered& registered);
    void join_fence(const wire::FromPmix& message);
    Collectives::Callback answer_to(std::uint64_t call);
    void act(const Pmi1Server::Events& events);
    void note_connection(std::uint32_t local);
    void note_abort(std::uint32_t local, std::int32_t code);
    void blame_aborter();
    void check_attendance() const;
    void blame(std::uint32_t local, wire::Outcome::Interruption kind, const std::string& deed,
               std::optional<std::int32_t> code = {}) const;

    std::string name_;
    RankMap rank_map_;
    std::shared_ptr<PmixLink> pmix_;
    Collectives& collectives_;
    Handlers handlers_;
    Pmi1Server pmi1_;
    std::vector<Rank> ranks_;
    std::optional<Abort> abort_;
    std::uint32_t most_connections_ = 0;
    bool is_ready_ = false;
    bool uses_pmix_ = false;
};

}  // namespace pilot
