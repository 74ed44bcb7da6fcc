#pragma once

#include <set>

#include "cli/options/target.h"
#include "client/client.h"
#include "coordinator/ownership.h"

namespace pilot {

/// A pilot as a command sees it. Requests go to its coordinator; when that has ended, questions
/// are answered from its journal.
class PilotClient {
public:
    explicit PilotClient(const Target& target);

    /// The same pilot, by a connection of its own.
    PilotClient clone() const { return {directory_, connection_file_}; }

    /// Calls are cut short, by Interrupted, while this descriptor is readable. Returns the last
    /// one.
    int interrupt_on(int descriptor) { return std::exchange(interrupt_, descriptor); }

    /// An absent coordinator is not waited for beyond this.
    void set_deadline(Time deadline) { deadline_ = deadline; }

    /// Makes the request go on meaning the same jobs, if it is asked again. If it was kept waiting
    /// by
    /// a job that no block can hold, by a task that never finishes or by the disk, it says so,
    /// once.
    wire::Reply ask(wire::Request& request);
    /// Refuses to go on once no block is left to produce the next page.
    void for_each_page(wire::Request request, const std::function<void(const wire::Reply&)>& use);

    /// Nothing with a connection file, or if the directory never had a pilot.
    std::optional<Owner> owner() const;
    /// The option by which a hint must name this pilot, after a space.
    std::string as_option() const;

private:
    PilotClient(std::optional<StateDirectory> directory, Path connection_file)
        : directory_(std::move(directory)), connection_file_(std::move(connection_file)) {}

    void tell_once(const std::string& message);
    void pause(Duration duration) const;
    wire::Reply dispatch(const wire::Request& request);
    bool is_dead_elsewhere(const Owner& owner) const;
    /// Nothing if it is worth trying again.
    std::optional<wire::Reply> try_call(const wire::Request& request,
                                        const std::optional<Owner>& owner, bool may_return,
                                        Duration waited);
    wire::Reply call(const wire::Request& request, const std::optional<Owner>& owner);
    wire::Reply read_journal(const wire::Request& request, const Owner& owner) const;

    std::optional<StateDirectory> directory_;
    Path connection_file_;
    std::unique_ptr<Client> client_;
    std::string last_obstacle_;
    std::set<std::string> told_;
    std::optional<bool> has_pulse_;  // of an owner on another host that could not be reached
    Duration lease_{};
    Time deadline_ = kNever;
    int interrupt_ = -1;
};

/// A reply with what has asked for the pilot's blocks; an empty one if there is no pilot.
wire::Reply ask_for_origins(PilotClient& pilot);
/// For a shell: it asks for a block like the latest.
std::string start_command_for(const PilotClient& pilot);

/// What to do about tasks that have no block.
std::string how_to_go_on(const PilotClient& pilot);

/// Throws if the reply says that tasks have no block left to run on.
void refuse_if_stranded(const wire::Reply& reply, const PilotClient& pilot);

/// Adds operands that are parsed into the request's selectors.
void add_selectors(Options& options, int least, int most, wire::Request& request);

inline void set_timeout(wire::Request& request, Duration timeout) {
    request.set_patience_milliseconds(
        static_cast<std::uint32_t>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()));
}

inline constexpr Duration kLongPoll = 30s;

}  // namespace pilot
