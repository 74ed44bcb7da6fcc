#pragma once

#include "worker/agent/coordinator_link.h"
#include "worker/agent/worker_pool.h"
#include "worker/mpi/variables.h"
#include "worker/mpi/world.h"

namespace pilot {

/// What a gang does on this node: its processes, and what becomes of them. The first to go wrong
/// gives the part its outcome, and the others are ended.
class Part {
public:
    struct Context {
        const NodeSettings& settings;
        const node::Hardware& hardware;
        WorkerPool& worker_pool;
        CoordinatorLink& coordinator_link;
        std::function<std::shared_ptr<PmixLink>()> pmix;
    };

    /// A process that is to be started.
    struct Place {
        WorkerPool::Index worker;
        node::Seat seat;
    };

    Part(const Context& context, std::shared_ptr<const wire::JobDefinition> job,
         wire::Order::Launch launch);
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part();

    const wire::AttemptId& id() const { return subjob_.id; }
    const wire::JobSpec& spec() const { return job_->spec(); }
    const wire::Order::Launch& launch() const { return launch_; }
    const Subjob& subjob() const { return subjob_; }

    /// A launcher has one place on its first node, and none on the others. `host` is the subjob
    /// of a guest.
    void start(const std::vector<Place>& places, const Subjob* host);

    void hear(std::uint32_t local, wire::FromWorker& update);
    void worker_gone(std::uint32_t local, const wire::Outcome& outcome);
    void interrupt(wire::Outcome::Interruption cause, const std::string& reason);
    void signal(std::int32_t number);
    void feed(wire::Input input);
    void receive(const wire::Exchange& exchange);
    void repeat_exchanges() const { collectives_.repeat(); }

    /// Does what has fallen due, and returns when more will.
    Time advance(Time now) { return world_ ? world_->advance(now) : kNever; }

    /// Whether none of its processes is left, or will come, and the other parts can do without it.
    bool is_finished() const {
        return is_ending() && unfinished_ == 0 &&
               (verdict_ || is_aborted_ || collectives_.is_settled());
    }
    bool is_ending() const { return verdict_ || (!processes_.empty() && unfinished_ == 0); }
    wire::Ended result() const;

private:
    struct Process {
        enum class State : std::uint8_t { kWaiting, kRunning, kExited, kEnded };
        WorkerPool::Index worker;
        wire::Role role;
        State state = State::kWaiting;
    };

    wire::Role role_for(const node::Seat& seat) const;
    void prepare_directory() const;
    void open_world();
    void start_ranks();
    void start_process(std::uint32_t local);
    void signal(const Process& process, std::int32_t number);
    void meet_for_files();
    void note_exit(std::uint32_t local, wire::Outcome outcome);
    void note_end(std::uint32_t local, const wire::Ended& ended);
    void blame(std::uint32_t local, wire::Outcome outcome);
    void decide(wire::Outcome verdict);

    const Context& context_;
    std::shared_ptr<const wire::JobDefinition> job_;
    wire::Order::Launch launch_;
    Subjob subjob_;
    Collectives collectives_;
    std::optional<World> world_;
    std::vector<Process> processes_;
    std::size_t unfinished_ = 0;
    bool awaits_files_ = false;
    bool is_aborted_ = false;
    std::optional<wire::Input> early_input_;
    std::optional<wire::Outcome> verdict_;
    std::optional<std::uint32_t> culprit_;
    wire::Outcome totals_;
    bool loaded_mpi_ = false;
};

}  // namespace pilot
