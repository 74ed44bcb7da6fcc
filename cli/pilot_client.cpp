#include "cli/pilot_client.h"

#include <poll.h>

#include "cli/output/terminal.h"
#include "client/selector.h"
#include "client/submitter.h"
#include "common/os/environment.h"
#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/journal/read/reports.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// A coordinator has its directory a moment before it listens, and a moment after.
constexpr Duration kReconnectTimeout = 10s;
constexpr Duration kTimeToAnswer = 2s;
constexpr Duration kReconnectInterval = 50ms;

std::string describe_absence(const Owner& owner, const StateDirectory& directory) {
    if (owner.state() == Owner::State::kStopped)
        return fmt::format("the pilot in {} has been stopped", directory.root.native());
    return fmt::format("the coordinator (pid {}) has died; see {}", owner.process.pid,
                       directory.log().native());
}

}  // namespace

PilotClient::PilotClient(const Target& target) : connection_file_(target.connection_file()) {
    if (!connection_file_.empty()) return;
    directory_ = target.directory();
    connection_file_ = directory_->connection();
}

wire::Reply PilotClient::ask(wire::Request& request) {
    if (request.patience_milliseconds() > 0 && !request.has_caller())
        name_caller(request, directory_ ? directory_->root : Path());
    wire::Reply reply = dispatch(request);
    lease_ = from_seconds(reply.lease_seconds());
    if (!reply.trouble().empty()) {
        tell_once(reply.trouble());
        const bool has_data = !reply.output().empty() || !reply.tasks().empty();
        if (!has_data)
            pause(std::min<Duration>(std::chrono::milliseconds(request.patience_milliseconds()),
                                     500ms));
    }
    const bool is_held_up =
        request.patience_milliseconds() > 0 && !reply.obstacle().empty() && !reply.has_stranded();
    // Its figures may change; the job and the cause count.
    const std::string cause = reply.obstacle().substr(0, reply.obstacle().find(','));
    if (is_held_up && std::exchange(last_obstacle_, cause) != cause) tell(reply.obstacle());
    if (request.patience_milliseconds() > 0 && !reply.remark().empty()) tell_once(reply.remark());
    pin_selection(request, reply.last_job(),
                  reply.has_since() ? std::optional(reply.since()) : std::nullopt);
    return reply;
}

void PilotClient::tell_once(const std::string& message) {
    if (told_.insert(message).second) tell(message);
}

void PilotClient::for_each_page(wire::Request request,
                                const std::function<void(const wire::Reply&)>& use) {
    while (true) {
        const wire::Reply reply = ask(request);
        use(reply);
        refuse_if_stranded(reply, *this);
        if (!reply.has_next()) return;
        *request.mutable_cursor() = reply.next();
    }
}

std::optional<Owner> PilotClient::owner() const {
    return directory_ ? find_owner(*directory_) : std::nullopt;
}

std::string PilotClient::as_option() const {
    return directory_ ? " --dir " + shell_quote(directory_->root.native())
                      : " --connect " + shell_quote(connection_file_.native());
}

// A command that has been talking to a coordinator waits for its return for as long as the nodes
// do. Any other is answered from the journal, or refused, at once.
wire::Reply PilotClient::dispatch(const wire::Request& request) {
    std::optional<Time> missed_at;
    for (bool has_told = false;; pause(kReconnectInterval)) {
        const auto current = client_ ? std::nullopt : owner();
        const Duration waited = missed_at ? current_time() - *missed_at : 0s;
        const bool may_return =
            waited < lease_ && !request.has_stop() && current_time() < deadline_;
        const bool is_missing = directory_ && !client_ && !current;
        if (is_missing && !may_return)
            fail("there is no pilot in {}; `pilot start` starts one", directory_->root.native());
        const bool is_absent = current && (!current->may_be_alive() || is_dead_elsewhere(*current));
        if (is_absent && (current->released || !may_return)) return read_journal(request, *current);
        auto reply =
            is_absent || is_missing ? std::nullopt : try_call(request, current, may_return, waited);
        if (reply) return std::move(*reply);
        missed_at = missed_at.value_or(current_time());
        if (may_return && waited >= 2s && !std::exchange(has_told, true)) {
            tell(fmt::format(
                "the coordinator is away; waiting up to {} for it. `pilot resume` starts it again",
                format_duration(lease_)));
        }
    }
}

bool PilotClient::is_dead_elsewhere(const Owner& owner) const {
    return owner.state() == Owner::State::kElsewhere && has_pulse_ == false;
}

std::optional<wire::Reply> PilotClient::try_call(const wire::Request& request,
                                                 const std::optional<Owner>& owner, bool may_return,
                                                 Duration waited) try {
    return call(request, owner);
} catch (const Unreachable& error) {
    client_.reset();
    if (may_return) return std::nullopt;
    if (owner && owner->state() == Owner::State::kElsewhere && !has_pulse_) {
        has_pulse_ = has_pulse(directory_.value());
    } else if (waited >= kReconnectTimeout) {
        fail("{}{}", error.what(), owner ? ". It runs on " + owner->host : "");
    }
    return std::nullopt;
}

void PilotClient::pause(Duration duration) const {
    pollfd interrupt{.fd = interrupt_, .events = POLLIN};
    if (::poll(&interrupt, 1, poll_timeout(duration)) > 0) throw Interrupted();
}

wire::Reply PilotClient::call(const wire::Request& request, const std::optional<Owner>& owner) {
    if (!client_) {
        if (owner && !std::filesystem::exists(connection_file_))
            throw Unreachable(connection_file_.native() + " is missing");
        Connection connection = read_connection_file(connection_file_);
        if (!connection.directory.empty())
            fail("{} is for workers; `pilot access --client FILE` writes one for a client",
                 connection_file_.native());
        // One of this host's name that cannot be seen may be in a container, with or without our
        // network.
        if (owner && (owner->state() == Owner::State::kRunning || owner->host != host_name())) {
            const bool is_here = owner->state() == Owner::State::kRunning;
            std::erase_if(connection.endpoints, [&](const std::string& endpoint) {
                return is_loopback(endpoint) != is_here;
            });
            if (connection.endpoints.empty())
                throw Unreachable(
                    "the pilot listens on loopback only, so commands must be given on its own "
                    "host");
        }
        client_ = std::make_unique<Client>(
            connection, deadline_ == kNever ? kNever : deadline_ + kTimeToAnswer);
        client_->on_delay([this](const std::string& cause) { tell_once(cause); });
    }
    return client_->call(request, interrupt_);
}

wire::Reply PilotClient::read_journal(const wire::Request& request, const Owner& owner) const {
    const StateDirectory& directory = directory_.value();
    if (request.has_stop() && owner.released) return {};
    if (!is_report(request))
        fail("{}; `pilot {}{}` starts it again", describe_absence(owner, directory),
             owner.released ? "start" : "resume", as_option());
    Journal journal(directory, Journal::Access::kRead);
    const Selection selection(journal, request);
    // Here no news can come, so what would have to wait for it is stranded.
    auto reply = report(journal, selection, request, true);
    if (!reply || reply->has_stranded()) {
        reply = report(journal, selection, request, false);
        reply.value().set_stranded(describe_absence(owner, directory));
    }
    return *reply;
}

wire::Reply ask_for_origins(PilotClient& pilot) {
    if (!pilot.owner()) return {};
    wire::Request request;
    request.mutable_blocks()->set_with_origins(true);
    return pilot.ask(request);
}

std::string start_command_for(const PilotClient& pilot) {
    PilotClient asker = pilot.clone();
    return "pilot start" + pilot.as_option() + latest_pilot_options(ask_for_origins(asker));
}

std::string how_to_go_on(const PilotClient& pilot) {
    const auto owner = pilot.owner();
    if (owner && owner->state() == Owner::State::kDied)
        return fmt::format("`pilot resume{}` goes on with them.", pilot.as_option());
    return fmt::format("`{}` adds a block.", start_command_for(pilot));
}

void refuse_if_stranded(const wire::Reply& reply, const PilotClient& pilot) {
    if (!reply.has_stranded()) return;
    fail("nothing is left to run the unfinished tasks: {}\nThey are kept. {}", reply.stranded(),
         how_to_go_on(pilot));
}

void add_selectors(Options& options, int least, int most, wire::Request& request) {
    options.operands(
        "SELECTOR", least, most, "A job (7), a task (7.42), jobs (3-9), last or all",
        [&request](const std::string& text) { *request.add_selectors() = parse_selector(text); });
}

}  // namespace pilot
