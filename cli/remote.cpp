#include "cli/remote.h"

#include <thread>

#include "cli/terminal.h"
#include "client/selector.h"
#include "common/system.h"
#include "common/text.h"
#include "coordinator/journal/reports.h"

namespace pilot {
namespace {

/// A coordinator has its directory a moment before it listens, and a moment after.
constexpr Duration kReconnectPatience = 10s;
constexpr Duration kReconnectInterval = 20ms;

std::string describe_absence(const Owner& owner, const StateDirectory& directory) {
    if (owner.state() == Owner::State::kStopped)
        return fmt::format("the pilot in {} has been stopped", directory.root.native());
    return fmt::format("the coordinator (pid {}) has died; see {}", owner.pid,
                       directory.log().native());
}

}  // namespace

Remote::Remote(const Target& target) : connection_file_(target.connection_file()) {
    if (!connection_file_.empty()) return;
    directory_ = target.directory();
    connection_file_ = directory_->connection();
}

wire::Reply Remote::ask(wire::Request& request) {
    wire::Reply reply = dispatch(request);
    const bool is_held_up = request.patience_milliseconds() > 0 && !reply.obstacle().empty();
    // Its figures may change; the job and the cause count.
    const std::string cause = reply.obstacle().substr(0, reply.obstacle().find(','));
    if (is_held_up && std::exchange(last_obstacle_, cause) != cause) tell(reply.obstacle());
    for (wire::Selector& selector : *request.mutable_selectors()) {
        if (selector.kind() == wire::Selector::LAST && reply.last_job() != 0)
            selector = select_job(reply.last_job());
    }
    return reply;
}

void Remote::for_each_page(wire::Request request,
                           const std::function<void(const wire::Reply&)>& use) {
    while (true) {
        const wire::Reply reply = ask(request);
        use(reply);
        refuse_if_stranded(reply, *this);
        if (!reply.has_next()) return;
        *request.mutable_cursor() = reply.next();
    }
}

std::optional<Owner> Remote::owner() const {
    return directory_ ? find_owner(*directory_) : std::nullopt;
}

std::string Remote::as_option() const {
    return directory_ ? " --dir " + shell_quote(directory_->root.native())
                      : " --connect " + shell_quote(connection_file_.native());
}

wire::Reply Remote::dispatch(const wire::Request& request) {
    std::optional<Time> deadline;
    while (true) {
        const auto current = client_ ? std::nullopt : owner();
        if (!client_ && directory_) {
            if (!current)
                fail("there is no pilot in {}; `pilot start` starts one",
                     directory_->root.native());
            if (!current->may_be_alive()) return read_journal(request, *current);
        }
        try {
            return call(request, current);
        } catch (const Unreachable& error) {
            client_.reset();
            if (!deadline) deadline = current_time() + kReconnectPatience;
            if (current_time() < *deadline) {
                std::this_thread::sleep_for(kReconnectInterval);
            } else if (current) {
                fail("{}. It was started on {}, with pid {}", error.what(), current->host,
                     current->pid);
            } else {
                throw;
            }
        }
    }
}

wire::Reply Remote::call(const wire::Request& request, const std::optional<Owner>& owner) {
    if (!client_) {
        if (owner && !std::filesystem::exists(connection_file_))
            throw Unreachable(connection_file_.native() + " is missing");
        Connection connection = read_connection_file(connection_file_);
        if (owner) {
            const bool is_here = owner->state() == Owner::State::kRunning;
            std::erase_if(connection.endpoints, [&](const std::string& endpoint) {
                return is_loopback(endpoint) != is_here;
            });
            if (connection.endpoints.empty())
                fail("the pilot listens only on its own host, {}; run the command there",
                     owner->host);
        }
        client_ = std::make_unique<Client>(connection);
    }
    return client_->call(request, interrupt_);
}

wire::Reply Remote::read_journal(const wire::Request& request, const Owner& owner) const {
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

std::string how_to_go_on(const Remote& pilot) {
    const auto owner = pilot.owner();
    if (owner && owner->state() == Owner::State::kDied)
        return fmt::format("`pilot resume{}` goes on with them.", pilot.as_option());
    return fmt::format("`pilot start{}`, with your pilot options, adds a block.",
                       pilot.as_option());
}

void refuse_if_stranded(const wire::Reply& reply, const Remote& pilot) {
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
