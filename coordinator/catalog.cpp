#include "coordinator/catalog.h"

#include "common/checksum.h"
#include "common/file.h"
#include "proto/protocol.h"
#include "proto/task_lines.h"

namespace pilot {
namespace {

constexpr std::size_t kMostContexts = 256;
constexpr std::size_t kMostContextBytes = 512 * kMiB;

/// Returns whether it is new to the node, which is then told what to drop for it.
bool remember(Catalog::Known& known, std::size_t size, wire::JobDefinition& definition) {
    const auto found = std::ranges::find(known.rbegin(), known.rend(), definition.context(),
                                         &Catalog::Known::value_type::first);
    if (found != known.rend()) {
        known.splice(known.end(), known, std::prev(found.base()));
        return false;
    }
    std::size_t total = size;
    for (const auto& [context, bytes] : known) total += bytes;
    for (; !known.empty() && (known.size() >= kMostContexts || total > kMostContextBytes);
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

}  // namespace

void Catalog::add(JobId id, wire::JobSpec spec, std::shared_ptr<const std::string> environment,
                  wire::TaskList tasks) {
    const auto [entry, is_new] = jobs_.try_emplace(id);
    if (!is_new) return;
    Job& job = entry->second;
    job.spec = std::move(spec);
    job.environment = environments_.try_emplace(*environment).first;
    Use& use = job.environment->second;
    if (use.jobs == 0) use = {.context = checksum_of(*environment), .text = std::move(environment)};
    ++use.jobs;
    job.numbering = numbering_of(tasks);
    job.lines = std::move(*tasks.mutable_lines());
    job.spec.clear_after();
    for (std::string_view rest = job.lines; !rest.empty(); take_line(rest, job.spec.kind()))
        job.line_starts.push_back(static_cast<std::uint32_t>(job.lines.size() - rest.size()));
}

void Catalog::remove(JobId id) {
    const Environments::iterator environment = jobs_.at(id).environment;
    if (--environment->second.jobs == 0) environments_.erase(environment);
    jobs_.erase(id);
}

std::optional<TaskId> Catalog::find_task(JobId id, std::uint64_t number) const {
    const auto position =
        jobs_.contains(id) ? jobs_.at(id).numbering.position_of(number) : std::nullopt;
    return position ? std::optional(TaskId{id, *position}) : std::nullopt;
}

wire::JobDefinition Catalog::definition(JobId id, BlockId block, Known& known) const {
    const Job& job = jobs_.at(id);
    wire::JobDefinition definition;
    definition.set_id(id);
    *definition.mutable_spec() = job.spec;
    const Use& use = job.environment->second;
    const std::string& environment = *use.text;
    definition.set_context(use.context);
    const bool is_new = remember(known, environment.size(), definition);
    const auto abroad = abroad_.find(block);
    if (abroad == abroad_.end()) {
        if (is_new) definition.set_environment(environment);
    } else {
        const Path workdir = abroad->second.workdir();
        const std::string& named = job.spec.named_directory();
        if (is_new)
            definition.set_environment(
                with_environment(job.spec, environment, abroad->second.environment()));
        definition.mutable_spec()->set_directory(named.empty() ? workdir : workdir / named);
    }
    return definition;
}

wire::Order::Grant Catalog::describe(const core::order::Grant& grant) const {
    const Job& job = jobs_.at(grant.job);
    wire::Order::Grant message;
    message.set_job(grant.job);
    message.set_first_position(grant.tasks.begin);
    message.set_attempt(grant.attempt);
    for (Position position = grant.tasks.begin; position < grant.tasks.end; ++position) {
        message.add_numbers(job.numbering.number_at(position));
        if (job.lines.empty()) continue;
        std::string_view rest = std::string_view(job.lines).substr(job.line_starts.at(position));
        *message.add_lines() = take_line(rest, job.spec.kind());
    }
    return message;
}

}  // namespace pilot
