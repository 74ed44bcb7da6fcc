// Feeds a Server messages, as if from a client and from an agent that has its block's key.
#include <spdlog/spdlog.h>

#include "common/text.h"
#include "tests/coordinator/server_support.h"

namespace pilot {
namespace {

/// A pilot with one node that runs a plain job and a job of subjobs.
class FuzzedPilot : ServerRig {
public:
    FuzzedPilot() : block_(server->add_block({}, clock.now())) {
        for (const std::uint32_t ranks : {0U, 2U}) {
            wire::Request request;
            wire::Submit& submit = *request.mutable_submit();
            submit.mutable_spec()->add_argv("true");
            submit.mutable_spec()->mutable_shape()->set_ranks(ranks);
            set_numbering(*submit.mutable_tasks(), Numbering::parse("1-2"));
            server->on_request("client", request, clock.now());
        }
        wire::FromAgent hello;
        for (int worker = 0; worker < 5; ++worker)
            hello.mutable_hello()->mutable_info()->add_workers();
        hello.mutable_hello()->set_version(kAgentVersion);
        wire::Report report;
        report.set_sequence(1);
        report.mutable_holdings();
        hello.set_report(report.SerializeAsString());
        server->on_agent_message("agent", block_, hello, clock.now());
        settle();
    }

    /// The first byte chooses the event, and the others are its message.
    void apply(std::string_view event) {
        if (event.empty()) return;
        const std::string bytes(event.substr(1));
        wire::FromAgent message;
        wire::Request request;
        switch (static_cast<unsigned char>(event.front()) % 4) {
            case 0:
                if (message.ParseFromString(bytes))
                    server->on_agent_message("agent", block_, message, clock.now());
                break;
            case 1:
                if (request.ParseFromString(bytes))
                    server->on_request("client", request, clock.now());
                break;
            case 2:
                clock.time += 5s;
                break;
            default:
                restart();
        }
        settle();
    }

private:
    BlockId block_;
};

}  // namespace
}  // namespace pilot

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    spdlog::set_level(spdlog::level::off);
    pilot::FuzzedPilot fuzzed;
    for (const std::string_view event : pilot::split({data, size}, '\xff')) fuzzed.apply(event);
    return 0;
}
