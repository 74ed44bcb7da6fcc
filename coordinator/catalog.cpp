#include "coordinator/catalog.h"

#include "common/file.h"
#include "proto/protocol.h"

namespace pilot {

void Catalog::add(wire::JobDefinition definition, wire::TaskList tasks) {
    const auto [entry, is_new] = jobs_.try_emplace(definition.id());
    if (!is_new) return;
    Job& job = entry->second;
    job.spec = std::move(*definition.mutable_spec());
    job.environment = environments_.try_emplace(std::move(*definition.mutable_environment())).first;
    ++job.environment->second;
    job.numbering = numbering_of(tasks);
    job.lines = std::move(*tasks.mutable_lines());
    for (std::size_t start = 0; start < job.lines.size(); start = job.lines.find('\0', start) + 1) {
        job.line_starts.push_back(static_cast<std::uint32_t>(start));
    }
}

void Catalog::remove(JobId id) {
    const Environments::iterator environment = jobs_.at(id).environment;
    if (--environment->second == 0) environments_.erase(environment);
    jobs_.erase(id);
}

wire::JobDefinition Catalog::definition(JobId id, BlockId block) const {
    const Job& job = jobs_.at(id);
    wire::JobDefinition definition;
    definition.set_id(id);
    *definition.mutable_spec() = job.spec;
    const auto abroad = abroad_.find(block);
    if (abroad == abroad_.end()) {
        definition.set_environment(job.environment->first);
    } else {
        const Path workdir = abroad->second.workdir();
        const std::string& named = job.spec.named_directory();
        definition.set_environment(abroad->second.environment());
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
        if (!job.lines.empty()) message.add_lines(&job.lines[job.line_starts.at(position)]);
    }
    return message;
}

}  // namespace pilot
