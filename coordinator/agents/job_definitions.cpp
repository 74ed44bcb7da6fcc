#include "coordinator/agents/job_definitions.h"

#include "common/checksum.h"
#include "common/error.h"
#include "common/os/file.h"
#include "common/os/spawn.h"
#include "proto/parameters.h"
#include "proto/protocol.h"
#include "proto/remote_job.h"
#include "proto/script.h"
#include "proto/staging.h"
#include "proto/task_lines.h"

namespace pilot {
namespace {

constexpr std::size_t kMaxContexts = 256;
constexpr std::size_t kMaxContextBytes = 512 * kMiB;
constexpr std::size_t kMaxUnusedBytes = kMiB;

/// Enters the definition's context into the node's cache, and returns whether it is new there. The
/// definition is told which contexts the node must evict for it.
bool remember(JobDefinitions::Known& known, std::size_t size, wire::JobDefinition& definition) {
    const auto found = std::ranges::find(known.rbegin(), known.rend(), definition.context(),
                                         &JobDefinitions::Known::value_type::first);
    if (found != known.rend()) {
        known.splice(known.end(), known, std::prev(found.base()));
        return false;
    }
    std::size_t total = size;
    for (const auto& [context, bytes] : known) total += bytes;
    for (; !known.empty() && (known.size() >= kMaxContexts || total > kMaxContextBytes);
         known.pop_front()) {
        definition.add_obsolete_contexts(known.front().first);
        total -= known.front().second;
    }
    known.emplace_back(definition.context(), size);
    return true;
}

std::string with_environment(const wire::JobSpec& spec, const std::string& stored,
                             const std::string& environment) {
    wire::CallContext context;
    if (spec.kind() != wire::JobSpec::CALL || !context.ParseFromString(stored)) return environment;
    context.set_environment(environment);
    return context.SerializeAsString();
}

void mark_shared_limits(wire::JobSpec& spec) {
    static const std::vector<ResourceLimit> ours = limits_of_children();
    for (wire::ResourceLimit& limit : *spec.mutable_limits()) {
        limit.set_only_raises(std::ranges::any_of(ours, [&](const ResourceLimit& own) {
            return own.resource == limit.resource() && own.values.rlim_cur == limit.soft();
        }));
    }
}

/// Whether the command, on the node, means the script that the submitter has read. At a remote
/// site, an absolute path means a program of the site's, unless the script has given the job its
/// options.
bool runs_submitters_script(const wire::JobSpec& spec, bool is_remote) {
    const Path name = spec.argv(static_cast<int>(spec.script().word()));
    if (name.is_absolute()) return !is_remote || has_directives(spec.script());
    if (!is_staged(spec)) return true;
    const Path file = Path(spec.script().path()).lexically_normal();
    return std::ranges::any_of(spec.stage_in(), [&](const std::string& input) {
        const Path source = (Path(spec.directory()) / input).lexically_normal();
        const Path staged = file == source
                                ? name_in_scratch(input)
                                : name_in_scratch(input) / file.lexically_relative(source);
        return lies_within(file, source) && staged == name.lexically_normal();
    });
}

}  // namespace

JobDefinitions::Details::Details(wire::JobSpec job_spec, wire::TaskList tasks)
    : spec(std::move(job_spec)),
      numbering(numbering_of(tasks)),
      lines(std::move(*tasks.mutable_lines())) {
    for (std::string_view rest = lines; !rest.empty(); take_line(rest, spec.kind()))
        line_starts.push_back(static_cast<std::uint32_t>(lines.size() - rest.size()));
}

JobDefinitions::Packed JobDefinitions::pack(wire::JobSpec spec, wire::TaskList tasks) {
    wire::Submit own;
    own.mutable_spec()->mutable_argv()->Swap(spec.mutable_argv());
    own.mutable_spec()->set_first_serial(spec.first_serial());
    spec.clear_first_serial();
    wire::Submit shared;
    *shared.mutable_spec() = std::move(spec);
    *shared.mutable_tasks() = std::move(tasks);
    return {Interned<std::string>(shared.SerializeAsString()), own.SerializeAsString()};
}

JobDefinitions::Details& JobDefinitions::details_of(JobId id) const {
    auto& contents = jobs_.at(id).contents;
    if (const Packed* const packed = std::get_if<Packed>(&contents)) {
        wire::Submit submit;
        if (!submit.ParseFromString(packed->shared.get() + packed->own))
            fail("the definition of job {} is damaged", id);
        contents = std::make_unique<Details>(std::move(*submit.mutable_spec()),
                                             std::move(*submit.mutable_tasks()));
    }
    return *std::get<std::unique_ptr<Details>>(contents);
}

bool JobDefinitions::add(JobId id, wire::JobSpec spec,
                         std::shared_ptr<const std::string> environment, wire::TaskList tasks) {
    const bool is_new = !contains(id);
    if (!is_new && is_same_version(spec, details_of(id).spec)) return false;
    mark_shared_limits(spec);
    spec.clear_after();
    if (!is_new) {
        details_of(id).spec = std::move(spec);
        return true;
    }
    Job& job = jobs_[id];
    job.environment = environments_.try_emplace(*environment).first;
    Use& use = job.environment->second;
    if (!use.text) use = {.context = checksum_of(*environment), .text = std::move(environment)};
    if (unused_ == job.environment) unused_.reset();
    ++use.jobs;
    if (tasks.lines().empty()) {
        job.contents = pack(std::move(spec), std::move(tasks));
    } else {
        job.contents = std::make_unique<Details>(std::move(spec), std::move(tasks));
    }
    return false;
}

void JobDefinitions::remove(JobId id) {
    const Environments::iterator environment = jobs_.at(id).environment;
    jobs_.erase(id);
    if (--environment->second.jobs > 0) return;
    if (environment->first.size() > kMaxUnusedBytes) {
        environments_.erase(environment);
        return;
    }
    if (unused_) environments_.erase(*unused_);
    unused_ = environment;
}

wire::JobDefinition JobDefinitions::definition(JobId id, BlockId block, Known& known) const {
    const Details& job = details_of(id);
    wire::JobDefinition definition;
    definition.set_id(id);
    *definition.mutable_spec() = job.spec;
    const Use& use = jobs_.at(id).environment->second;
    const std::string& environment = *use.text;
    definition.set_context(use.context);
    const bool is_new = remember(known, environment.size(), definition);
    const auto remote = remote_installs_.find(block);
    if (job.spec.has_script() &&
        !runs_submitters_script(job.spec, remote != remote_installs_.end()))
        definition.mutable_spec()->clear_script();
    if (remote == remote_installs_.end()) {
        if (is_new) definition.set_environment(environment);
    } else {
        adapt_to_remote_site(*definition.mutable_spec(), remote->second);
        if (is_new)
            definition.set_environment(
                with_environment(job.spec, environment, remote->second.environment()));
    }
    return definition;
}

wire::Order::Grant JobDefinitions::describe(const core::order::Grant& grant) const {
    const Details& job = details_of(grant.job);
    wire::Order::Grant message;
    message.set_job(grant.job);
    message.set_first_position(grant.tasks.begin);
    message.set_attempt(grant.attempt);
    if (grant.each != Resources{.workers = 1}) *message.mutable_each() = message_of(grant.each);
    const std::uint64_t stride = tasks_per_line(job.spec);
    for (Position position = grant.tasks.begin; position < grant.tasks.end; ++position) {
        message.add_numbers(job.numbering.number_at(position));
        if (job.lines.empty()) continue;
        std::string_view rest =
            std::string_view(job.lines).substr(job.line_starts.at(position / stride));
        *message.add_lines() = take_line(rest, job.spec.kind());
    }
    return message;
}

}  // namespace pilot
