#pragma once

#include "coordinator/agents/report_reader.h"
#include "coordinator/agents/step_router.h"
#include "coordinator/block_registry.h"
#include "coordinator/clients/client_leases.h"
#include "coordinator/clients/forget_service.h"
#include "coordinator/clients/inspection_relay.h"
#include "coordinator/clients/job_service.h"
#include "coordinator/clients/limit_service.h"
#include "coordinator/clients/signal_relay.h"
#include "coordinator/clients/stdin_forwarder.h"

namespace pilot {

/// The coordinator's end of the protocols with clients and agents. It has no socket, thread, clock
/// or source of randomness of its own, so a simulation runs it just as the process does.
///
/// Messages, and the sequels of the journal's work, only change what is in memory. advance() then
/// lets the dispatcher act on all of them at once, and posts the result to the journal. Orders and
/// replies leave once that is durable. Destroying a server is a crash: the next one recovers from
/// the journal alone. The queue must not run the work or the sequels of a server that is gone.
class Server {
public:
    /// Everything through which a server touches the world. Each must outlive it.
    struct Ports {
        Sender& sender;
        JournalQueue& queue;
        const Clock& clock;
        Schedulers& schedulers;
    };

    /// Rolls back what a predecessor has left uncommitted, and recovers. Afterwards it reaches the
    /// journal only through the queue, which must be idle until then.
    Server(Journal& journal, const Ports& ports);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

    /// Serves any request but `add_block` and `value`, whose sites and files are the process's.
    void on_request(const Route& route, wire::Request request, Time now);
    /// `block` is the one whose key the agent has used. File transfers are not served here.
    void on_agent_message(const Route& route, BlockId block, wire::FromAgent message, Time now);
    /// Call this after any of the other functions, after any sequels, and at the time it returns.
    Time advance(Time now);

    /// Throws if the pilot is stopping or its disk is full.
    void check_takes_work() const;
    /// The block takes nodes at once, and its job is submitted when it has been stored.
    BlockId add_block(wire::BlockSpec spec, Time now) { return blocks_.add(std::move(spec), now); }
    /// Shuts the block's nodes down, and gives it back to its scheduler.
    void release_block(BlockId block, const std::string& reason, Time now);

    /// Takes the cause and remedy of a full disk, or an empty text once there is room. Meanwhile no
    /// job is taken, no task is started and no output is stored.
    void set_disk_trouble(std::string trouble);
    /// The callback runs when a client's `forget` may have made room, before that is answered.
    void when_space_is_freed(std::function<void()> callback) {
        on_space_freed_ = std::move(callback);
    }

    /// The callback runs when an executor's lease has expired, and its calls have ended.
    void when_executor_is_gone(std::function<void(ExecutorId)> callback) {
        on_executor_gone_ = std::move(callback);
    }

    /// Refuses new work from now on, and gives all blocks back. A restart carries on with that.
    void begin_stop(const std::string& reason, bool cancels = false);
    bool is_stopping() const { return is_stopping_; }
    bool has_stopped() const { return has_stopped_; }

    // These are for pools and staging, which the process runs, and for tests.
    core::Dispatcher& dispatcher() { return dispatcher_; }
    JobDefinitions& job_definitions() { return definitions_; }
    ClientLeases& leases() { return leases_; }
    BlockRegistry& blocks() { return blocks_; }
    CommitPipeline& pipeline() { return pipeline_; }

private:
    void submit(const Route& route, wire::Request request, RequestRunner::Respond respond);
    void route_request(const Route& route, wire::Request request, Time now);
    void on_hello(const Route& route, BlockId block, const wire::Hello& hello, Time now);
    void enqueue(LiveJob job);
    void on_forgotten();
    void send_exchange(NodeId id, const wire::Exchange& exchange);
    void broadcast_exchange(const std::vector<NodeId>& ids, wire::Exchange exchange);
    core::CancelCause cancel_cause() const;

    void tick(Time now);
    /// Reads the reports that the pipeline has room for, and commits all that has been decided.
    void dispatch(Time now);
    void commit(std::size_t weight, Time now);

    void on_stop_request(const Route& route, const wire::Request& request);
    void release_all(bool cancels);
    void finish_stop(Time now);

    Sender& sender_;
    JournalQueue& queue_;
    const Clock& clock_;

    core::Dispatcher dispatcher_;
    JobDefinitions definitions_;
    LiveStatus live_status_{dispatcher_};
    QueryService queries_{queue_, sender_, clock_, live_status_};
    CommitPipeline pipeline_{queue_, sender_, dispatcher_, queries_};
    BlockRegistry blocks_;

    OrderEncoder orders_{dispatcher_, definitions_};
    AgentSessions sessions_{dispatcher_, blocks_, orders_, pipeline_};
    FenceRouter fences_{dispatcher_, std::bind_front(&Server::send_exchange, this),
                        std::bind_front(&Server::broadcast_exchange, this)};
    StepRouter steps_{sender_, dispatcher_, sessions_, clock_.now()};
    ReportReader reports_{dispatcher_, sessions_, fences_, pipeline_.progress()};

    RequestRunner requests_{queue_, sender_};
    JobService jobs_{requests_, dispatcher_, pipeline_, std::bind_front(&Server::enqueue, this)};
    LimitService limits_{requests_, dispatcher_, blocks_.autoscaler(), queries_};
    ForgetService forgets_{queue_, requests_, [this] { on_forgotten(); }};
    InspectionRelay inspections_{requests_, queue_, dispatcher_, orders_, clock_};
    SignalRelay signals_{requests_, dispatcher_, orders_, clock_};
    StdinForwarder stdin_{sender_, dispatcher_, orders_};
    ClientLeases leases_{sender_, dispatcher_};

    std::string disk_trouble_;
    std::function<void()> on_space_freed_;
    std::function<void(ExecutorId)> on_executor_gone_;
    Time next_tick_;
    Time next_sign_of_life_;
    bool is_stopping_ = false;
    bool has_stopped_ = false;
    /// It is set while a stop waits for the blocks to end.
    std::optional<Time> stop_deadline_;
    std::vector<std::pair<Route, std::uint64_t>> stop_requests_;
};

/// A stop tries for this long to get rid of blocks whose scheduler does not answer.
inline constexpr Duration kStopTimeout = 60s;

}  // namespace pilot
