#include "worker/agent/part.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/system.h"
#include "common/text.h"
#include "proto/protocol.h"
#include "worker/task/command_template.h"

namespace pilot {
namespace {

wire::AttemptId id_of(const wire::Order::Grant& task) {
    wire::AttemptId id;
    set_attempt(id, {task.job(), task.first_position()}, task.attempt());
    return id;
}

wire::Outcome interrupted(wire::Outcome::Interruption cause, const std::string& reason) {
    wire::Outcome outcome;
    outcome.set_interruption(cause);
    outcome.set_reason(reason);
    return outcome;
}

std::string deed_of(const wire::Outcome& outcome) {
    if (!outcome.reason().empty()) return "failed: " + outcome.reason();
    if (outcome.has_signal()) return "was ended by signal " + signal_name(outcome.signal());
    return fmt::format("ended with exit {}", outcome.exit_code());
}

}  // namespace

Part::Part(const Context& context, std::shared_ptr<const wire::JobDefinition> job,
           wire::Order::Launch launch)
    : context_(context),
      job_(std::move(job)),
      launch_(std::move(launch)),
      subjob_{context.settings, context.hardware, id_of(launch_.task()), RankMap(launch_)},
      collectives_(subjob_.id, launch_.own_part(), [this](const wire::Exchange& exchange) {
          wire::FromAgent message;
          *message.mutable_exchange() = exchange;
          context_.coordinator_link.pass_on(std::move(message));
      }) {}

Part::~Part() {
    std::error_code ignored;
    if (shape_of(spec()).has_ranks()) std::filesystem::remove_all(subjob_.directory(), ignored);
}

void Part::start(const std::vector<Place>& places, const Subjob* host) {
    const Shape shape = shape_of(spec());
    for (const Place& place : places) {
        const auto local = static_cast<std::uint32_t>(processes_.size());
        wire::Role& role =
            processes_.emplace_back(Process{place.worker, role_for(place.seat)}).role;
        if (shape.starts_ranks()) {
            role.set_rank(subjob_.rank_map.first_local() + local);
            role.set_first_local_rank(subjob_.rank_map.first_local());
            role.set_local_ranks(subjob_.rank_map.local_count());
            role.set_is_alone(subjob_.rank_map.size() == 1);
            add_rank_variables(subjob_, local, role);
        } else if (shape.launcher || host != nullptr) {
            role.set_lingers(host != nullptr);
            add_launcher_variables(host != nullptr ? *host : subjob_, role);
        }
    }
    unfinished_ = processes_.size();
    try {
        if (shape.has_ranks()) prepare_directory();
    } catch (const Error& error) {
        return decide(interrupted(wire::Outcome::LOST,
                                  fmt::format("on {}: {}", context_.settings.name, error.what())));
    }
    if (shape.starts_ranks()) return open_world();
    if (!processes_.empty()) start_process(0);
}

wire::Role Part::role_for(const node::Seat& seat) const {
    const node::Hardware& hardware = context_.hardware;
    std::set<std::uint32_t> cpus;
    for (const std::uint32_t worker : seat.workers)
        cpus.insert(hardware.workers.at(worker).cpus.begin(),
                    hardware.workers.at(worker).cpus.end());
    std::vector<std::string> tokens;
    tokens.reserve(seat.gpus.size());
    for (const std::uint32_t gpu : seat.gpus) tokens.push_back(hardware.gpus.at(gpu).token);

    Environment variables{{"PILOT_WORKER", std::to_string(*seat.workers.begin())}};
    for (const std::string& name : hardware.gpu_variables) variables[name] = join(tokens, ",");
    wire::Role role;
    role.mutable_cpus()->Add(cpus.begin(), cpus.end());
    role.set_variables(pack(variables));
    return role;
}

void Part::prepare_directory() const {
    make_private_directory(context_.settings.scratch);
    struct stat status{};
    if (::lstat(context_.settings.scratch.c_str(), &status) != 0 || status.st_uid != ::geteuid()) {
        fail("{} belongs to another user", context_.settings.scratch.native());
    }
    make_private_directory(subjob_.directory());
    std::string hosts;
    for (const auto& part : launch_.parts()) {
        for (std::uint32_t rank = 0; rank < part.ranks(); ++rank)
            hosts.append(part.node()).push_back('\n');
    }
    write_all(open_file(subjob_.hostfile(), O_WRONLY | O_CREAT | O_TRUNC).get(), hosts,
              subjob_.hostfile().native());
}

void Part::open_world() {
    wire::ToPmix::Register description;
    *description.mutable_launch() = launch_;
    description.set_directory(subjob_.directory());
    description.set_oversubscribed(context_.hardware.is_oversubscribed());
    for (const wire::Program& program : spec().programs()) {
        if (program.first_rank() > 0) description.add_program_starts(program.first_rank());
    }
    world_.emplace(
        subjob_.name(), description, context_.pmix(), collectives_,
        World::Handlers{
            .on_ready = [this] { start_ranks(); },
            .on_fault = [this](std::uint32_t local,
                               wire::Outcome outcome) { blame(local, std::move(outcome)); },
            .send_pmi =
                [this](std::uint32_t local, const std::string& reply) {
                    wire::ToWorker message;
                    message.set_pmi(reply);
                    if (processes_[local].state == Process::State::kRunning)
                        context_.worker_pool.send(processes_[local].worker, message);
                },
            .freeze = [this](std::uint32_t local) { signal(processes_[local], SIGSTOP); }});
}

// Where all ranks append to one file, the others start once rank 0 has emptied it.
void Part::start_ranks() {
    if (!ranks_share_file(spec(), wire::STDOUT) && !ranks_share_file(spec(), wire::STDERR)) {
        for (std::uint32_t local = 0; local < processes_.size(); ++local) start_process(local);
    } else if (launch_.own_part() == 0) {
        awaits_files_ = true;
        start_process(0);
    } else {
        meet_for_files();
    }
}

void Part::meet_for_files() {
    collectives_.fence("files", subjob_.rank_map.all_parts(), "",
                       [this](const std::string& /*data*/) {
                           for (std::uint32_t local = 0; local < processes_.size(); ++local)
                               start_process(local);
                       });
}

void Part::start_process(std::uint32_t local) {
    Process& process = processes_.at(local);
    if (process.state != Process::State::kWaiting) return;
    process.state = Process::State::kRunning;
    wire::ToWorker::Run run;
    *run.mutable_id() = id();
    run.set_number(launch_.task().numbers().at(0));
    if (!launch_.task().lines().empty()) run.set_line(launch_.task().lines(0));
    *run.mutable_role() = std::move(process.role);
    if (world_) *run.mutable_role()->mutable_variables() += world_->pmix_variables(local);
    context_.worker_pool.run(process.worker, std::move(run), job_);
    if (local == 0 && early_input_) feed(*std::exchange(early_input_, std::nullopt));
}

void Part::hear(std::uint32_t local, wire::FromWorker& update) {
    if (processes_.at(local).state == Process::State::kEnded) return;  // from what lingers
    Outbox& outbox = context_.coordinator_link.outbox();
    if (update.has_started()) {
        *outbox.draft().add_started() = update.started();
        if (std::exchange(awaits_files_, false)) meet_for_files();
    }
    for (wire::Output& piece : *update.mutable_output())
        outbox.add_output(processes_[local].worker, std::move(piece));
    // Someone is likely to be waiting for it, as a debugger is for its server.
    if (spec().has_visit() && !world_ && !update.output().empty()) outbox.flush_soon();
    if (update.has_input_taken()) {
        wire::FromAgent message;
        *message.mutable_input_taken() = update.input_taken();
        context_.coordinator_link.pass_on(std::move(message));
    }
    if (!update.pmi().empty() && world_) world_->hear_pmi(local, update.pmi());
    if (update.has_exited()) note_exit(local, update.exited());
    if (update.has_ended()) note_end(local, update.ended());
}

void Part::worker_gone(std::uint32_t local, const wire::Outcome& outcome) {
    wire::Ended ended;
    *ended.mutable_outcome() = outcome;
    if (processes_.at(local).state == Process::State::kWaiting) return decide(ended.outcome());
    if (processes_[local].state != Process::State::kEnded) note_end(local, ended);
}

void Part::note_exit(std::uint32_t local, wire::Outcome outcome) {
    if (std::exchange(processes_[local].state, Process::State::kExited) == Process::State::kExited)
        return;
    if (!world_) return decide(std::move(outcome));

    wire::Started& gone = *context_.coordinator_link.outbox().draft().add_started();
    *gone.mutable_id() = id();
    gone.set_rank(subjob_.rank_map.first_local() + local);
    gone.set_time(outcome.started());
    world_->rank_exited(local, has_succeeded(outcome));
    if (has_succeeded(outcome)) return;
    if (outcome.interruption() != wire::Outcome::NONE) return decide(std::move(outcome));
    outcome.set_reason(deed_of(outcome));
    blame(local, std::move(outcome));
}

void Part::note_end(std::uint32_t local, const wire::Ended& ended) {
    const wire::Outcome& outcome = ended.outcome();
    note_exit(local, outcome);
    processes_[local].state = Process::State::kEnded;
    --unfinished_;
    // Its last output could not be written, or its exit has turned out to be the node's end.
    if (outcome.interruption() == wire::Outcome::FAULT ||
        outcome.interruption() == wire::Outcome::LOST) {
        if (culprit_ == local) verdict_ = outcome;
        decide(outcome);
    }
    loaded_mpi_ |= ended.loaded_mpi();
    totals_.set_warning(std::max(totals_.warning(), outcome.warning()));
    if (totals_.started() == 0 || (outcome.started() > 0 && outcome.started() < totals_.started()))
        totals_.set_started(outcome.started());
    totals_.set_ended(std::max(totals_.ended(), outcome.ended()));
    if (outcome.has_child_exited()) totals_.set_has_child_exited(true);
    totals_.set_leftovers(totals_.leftovers() + outcome.leftovers());
    totals_.set_cpu_seconds(totals_.cpu_seconds() + outcome.cpu_seconds());
    totals_.set_max_rss_bytes(std::max(totals_.max_rss_bytes(), outcome.max_rss_bytes()));
    if (culprit_ == local || !world_) totals_.set_stderr_tail(outcome.stderr_tail());
    // Where we have interrupted the part, its first process shows how it took that.
    if (verdict_ && !culprit_ && local == 0 && !verdict_->has_exit_code() &&
        !verdict_->has_signal()) {
        if (outcome.has_exit_code()) verdict_->set_exit_code(outcome.exit_code());
        if (outcome.has_signal()) verdict_->set_signal(outcome.signal());
    }
}

void Part::blame(std::uint32_t local, wire::Outcome outcome) {
    if (verdict_) return;
    culprit_ = local;
    outcome.set_reason(fmt::format("rank {} on {} {}", subjob_.rank_map.first_local() + local,
                                   context_.settings.name, outcome.reason()));
    decide(std::move(outcome));
}

void Part::interrupt(wire::Outcome::Interruption cause, const std::string& reason) {
    is_aborted_ = true;
    if (!is_ending()) decide(interrupted(cause, reason));
}

void Part::decide(wire::Outcome verdict) {
    if (verdict_) return;
    verdict_ = std::move(verdict);
    if (launch_.parts_size() > 1) {
        *context_.coordinator_link.outbox().draft().add_faulted() = id();
        context_.coordinator_link.outbox().flush_soon();
    }
    for (Process& process : processes_) {
        if (process.state == Process::State::kWaiting) {
            process.state = Process::State::kEnded;
            --unfinished_;
        } else if (process.state == Process::State::kRunning) {
            context_.worker_pool.interrupt(process.worker, id(), wire::Outcome::CANCELLED, "");
        }
    }
}

void Part::signal(std::int32_t number) {
    for (const Process& process : processes_) signal(process, number);
}

void Part::signal(const Process& process, std::int32_t number) {
    wire::ToWorker message;
    set_range(*message.mutable_signal()->mutable_tasks(), id().job(), Range::of(id().position()));
    message.mutable_signal()->set_number(number);
    if (process.state == Process::State::kRunning)
        context_.worker_pool.send(process.worker, message);
}

void Part::feed(wire::Input input) {
    if (processes_.empty() || processes_[0].state == Process::State::kWaiting) {
        early_input_ = std::move(input);
    } else if (processes_[0].state == Process::State::kRunning) {
        wire::ToWorker message;
        *message.mutable_input() = std::move(input);
        context_.worker_pool.send(processes_[0].worker, message);
    }
}

void Part::receive(const wire::Exchange& exchange) {
    if (exchange.has_fence() || exchange.fetch().is_answer()) return collectives_.receive(exchange);
    if (world_) world_->serve(exchange.fetch());
}

wire::Ended Part::result() const {
    wire::Ended ended;
    *ended.mutable_id() = id();
    wire::Outcome& outcome = *ended.mutable_outcome() = verdict_.value_or(wire::Outcome());
    if (!verdict_) outcome.set_exit_code(0);
    outcome.MergeFrom(totals_);
    ended.set_loaded_mpi(loaded_mpi_);
    ended.set_contacted_us(world_ && world_->was_contacted());
    return ended;
}

}  // namespace pilot
