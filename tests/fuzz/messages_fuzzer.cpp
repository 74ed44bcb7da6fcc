// Feeds messages, as if from an agent that has its block's key, to the code that handles them.
#include <spdlog/spdlog.h>

#include "common/text.h"
#include "coordinator/clients/job_service.h"
#include "coordinator/journal/read/reports.h"
#include "tests/support.h"

namespace pilot {
namespace {

/// A pilot with one node that runs a plain task and a subjob.
class Stage {
public:
    explicit Stage(Endpoint& endpoint) : endpoint_(endpoint) {
        block_tracker_.adopt({.id = 1, .state = core::BlockState::kRunning}, {}, Time());
        for (const std::uint32_t ranks : {0U, 2U}) {
            wire::Submit submit;
            submit.mutable_spec()->mutable_shape()->set_ranks(ranks);
            set_numbering(*submit.mutable_tasks(), Numbering::parse("1-2"));
            jobs_.enqueue(add_job(journal_, submit));
        }
        wire::FromAgent hello;
        for (int worker = 0; worker < 5; ++worker)
            hello.mutable_hello()->mutable_info()->add_workers();
        hello.mutable_report()->set_sequence(1);
        hello.mutable_report()->mutable_holdings();
        receive(hello);
    }

    void receive(const wire::FromAgent& message) {
        sessions_.receive("route", 1, message, Time());
        sessions_.advance(Time());
        dispatcher_.check_invariants();
    }

    /// Throws if the journal could not take what came of the messages.
    void finish(const wire::Request& request) {
        thread_.post([request](Journal& journal) {
            try {
                if (is_report(request))
                    report(journal, Selection(journal, request), request, false);
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal
            }
            return nullptr;
        });
        bool is_done = false;
        thread_.then([&] { is_done = true; });
        while (!is_done) loop_.run_once(kNever);
    }

private:
    TemporaryDirectory temporary_;
    StateDirectory directory_{temporary_.path()};
    Endpoint& endpoint_;
    EventLoop loop_;
    Journal journal_{directory_, Journal::Access::kWrite};
    JournalThread thread_{loop_, journal_, [](bool /*looks_again*/) {}};
    DiskSpace disk_{directory_};
    core::Dispatcher dispatcher_;
    core::BlockTracker block_tracker_;
    core::Autoscaler autoscaler_;
    JobDefinitions job_definitions_;
    QueryService query_service_{disk_, endpoint_, thread_, dispatcher_, job_definitions_};
    AgentSessions sessions_{disk_,          endpoint_,        thread_,       dispatcher_,
                            block_tracker_, job_definitions_, query_service_};
    JobService jobs_{disk_,       endpoint_,        thread_,   dispatcher_,
                     autoscaler_, job_definitions_, sessions_, query_service_};
};

}  // namespace
}  // namespace pilot

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    using namespace pilot;
    static const TemporaryDirectory home;
    static Endpoint endpoint({home.path()});
    spdlog::set_level(spdlog::level::off);
    std::vector<wire::FromAgent> messages;
    wire::Request request;
    for (const std::string_view bytes : split({data, size}, '\xff')) {
        if (!messages.emplace_back().ParseFromString(std::string(bytes))) return -1;
        if (!request.ParseFromString(std::string(bytes))) request.mutable_nodes();
    }
    Stage stage(endpoint);
    for (const wire::FromAgent& message : messages) stage.receive(message);
    stage.finish(request);
    return 0;
}
