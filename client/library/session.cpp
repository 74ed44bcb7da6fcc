#include "client/include/pilot/session.h"

#include <thread>

#include "client/client.h"
#include "client/selector.h"
#include "client/submitter.h"
#include "common/os/environment.h"
#include "common/os/system.h"
#include "common/state/state_directory.h"
#include "proto/protocol.h"
#include "proto/script.h"

namespace pilot::api {
namespace {

constexpr std::uint32_t kPollMilliseconds = 5000;

wire::Request about(std::uint64_t job) {
    wire::Request request;
    *request.add_selectors() = select_job(job);
    return request;
}

}  // namespace

struct Session::Connection {
    wire::Reply ask(const wire::Request& request) {
        for (Time deadline = kNever;; std::this_thread::sleep_for(50ms)) {
            try {
                if (!client) connect();
                wire::Reply reply = client->call(request);
                lease = from_seconds(reply.lease_seconds());
                if (!reply.trouble().empty())
                    std::this_thread::sleep_for(500ms);  // it has not waited
                return reply;
            } catch (const Unreachable&) {
                client.reset();
                deadline = std::min(deadline, current_time() + lease);
                if (current_time() >= deadline) throw;
            }
        }
    }

    void connect() {
        if (!directory.root.empty()) directory.check();
        if (lease > 0s && !std::filesystem::exists(file))
            throw Unreachable(file.native() + " is missing");
        client.emplace(read_connection_file(file));
    }

    void for_each_page(wire::Request request, const std::function<void(const wire::Reply&)>& use) {
        for (bool has_more = true; has_more;) {
            const wire::Reply reply = ask(request);
            use(reply);
            has_more = reply.has_next();
            *request.mutable_cursor() = reply.next();
        }
    }

    StateDirectory directory;  // empty with a connection file
    Path file;
    std::optional<Client> client;
    Duration lease{};
};

Session::Session(const Path& place) : connection_(std::make_unique<Connection>()) {
    Path found = place.empty() ? Path(value_of(current_environment(), "PILOT_DIR")) : place;
    if (found.empty()) found = state_home() / "default";
    if (std::filesystem::is_regular_file(found)) {
        connection_->file = absolute_path(found);
    } else {
        connection_->directory = {absolute_path(found)};
        connection_->directory.check();
        connection_->file = connection_->directory.connection();
    }
    if (!std::filesystem::exists(connection_->file))
        fail("there is no pilot in {}; `pilot start` starts one", found.native());
}

Session::~Session() = default;

std::uint64_t Session::submit(const Job& job) {
    wire::Request request;
    wire::Submit& submit = *request.mutable_submit();
    describe_submitter(submit, job.directory);
    set_numbering(*submit.mutable_tasks(), Numbering::parse(job.array.empty() ? "1" : job.array));
    submit.set_name(job.name.empty() && !job.command.empty()
                        ? Path(job.command.front()).filename().native()
                        : job.name);
    submit.set_key(job.key);
    for (const std::uint64_t id : job.after) *submit.add_after() = select_job(id);
    for (const std::uint64_t id : job.after_any) *submit.add_after_any() = select_job(id);

    wire::JobSpec& spec = *submit.mutable_spec();
    spec.set_kind(job.array.empty() ? wire::JobSpec::SINGLE : wire::JobSpec::ARRAY);
    spec.mutable_argv()->Add(job.command.begin(), job.command.end());
    spec.set_digits(Numbering::digits_in(job.array));
    attach_script(spec);
    submit.set_ignores_directives(job.ignore_directives);
    if (job.input) spec.set_input(*job.input);
    spec.mutable_stage_in()->Add(job.stage_in.begin(), job.stage_in.end());
    spec.mutable_stage_out()->Add(job.stage_out.begin(), job.stage_out.end());
    spec.set_max_fails(job.max_fails);
    spec.set_stopped(job.stopped);
    spec.set_overrides(pack({job.variables.begin(), job.variables.end()}));
    spec.set_time_limit_seconds(to_seconds(job.time));
    spec.set_retries(job.retries);
    spec.set_priority(job.priority);
    spec.set_stdout_path(job.stdout_path);
    spec.set_stderr_path(job.stderr_path);
    spec.set_append(job.append);
    if (job.signal != 0 || job.signal_lead != 0s) {
        spec.mutable_early_signal()->set_number(job.signal);
        spec.mutable_early_signal()->set_lead_seconds(to_seconds(job.signal_lead));
    }
    wire::Shape& shape = *spec.mutable_shape();
    shape.set_cores(job.cores);
    shape.set_gpus(job.gpus);
    shape.set_memory(job.memory_bytes);
    shape.set_ranks(job.ranks);
    shape.set_ranks_per_node(job.ranks_per_node);
    shape.set_launcher(job.launcher);
    return connection_->ask(request).created();
}

bool Session::wait(std::uint64_t job) {
    wire::Request request = about(job);
    request.mutable_progress();
    name_caller(request, connection_->directory.root);
    request.set_patience_milliseconds(kPollMilliseconds);
    while (true) {
        const wire::Reply reply = connection_->ask(request);
        request.set_since(reply.since());
        const wire::Counts& counts = reply.counts();
        if (counts.waiting() + counts.running() == 0)
            return counts.failed() + counts.cancelled() == 0;
        if (reply.has_stranded()) fail("nothing is left to run job {}: {}", job, reply.stranded());
    }
}

std::vector<Task> Session::tasks(std::uint64_t job) {
    wire::Request request = about(job);
    request.mutable_tasks();
    std::vector<Task> tasks;
    connection_->for_each_page(request, [&](const wire::Reply& reply) {
        for (const wire::TaskRow& row : reply.tasks()) {
            const wire::Outcome& outcome = row.outcome();
            tasks.push_back(
                {row.task(), static_cast<State>(row.state()),
                 outcome.has_exit_code() ? std::optional(outcome.exit_code()) : std::nullopt,
                 outcome.has_signal() ? std::optional(outcome.signal()) : std::nullopt,
                 row.reason(), row.node()});
        }
    });
    return tasks;
}

std::string Session::output(std::uint64_t job, bool of_stderr) {
    wire::Request request = about(job);
    request.mutable_output()->add_streams(of_stderr ? wire::STDERR : wire::STDOUT);
    std::string text;
    connection_->for_each_page(request, [&](const wire::Reply& reply) {
        for (const wire::OutputPiece& piece : reply.output()) text += piece.data();
    });
    return text;
}

void Session::cancel(std::uint64_t job) {
    wire::Request request = about(job);
    request.mutable_cancel();
    connection_->ask(request);
}

}  // namespace pilot::api
