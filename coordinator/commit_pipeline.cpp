#include "coordinator/commit_pipeline.h"

namespace pilot {

std::size_t CommitPipeline::weight_of(const wire::Report& report) {
    std::size_t weight = 1 + static_cast<std::size_t>(report.started_size()) +
                         static_cast<std::size_t>(report.ended_size());
    for (const wire::Output& piece : report.output())
        weight += 1 + (piece.data().size() / (4 * kKiB));
    return weight;
}

void CommitPipeline::commit(core::Effects effects, OrderEncoder::Messages messages,
                            std::size_t weight) {
    progress_.records = std::move(effects.records);
    if (progress_.empty() && messages.empty()) return;

    unstored_weight_ += weight;
    journal_.post([this, weight, progress = std::exchange(progress_, {}),
                   messages = std::move(messages),
                   failures = effects.uncommitted_failures](Journal& journal) mutable {
        return [this, weight, failures, changed = record(journal, progress),
                messages = std::move(messages)]() mutable {
            unstored_weight_ -= weight;
            for (auto& [route, message] : messages) endpoint_.send(route, std::move(message));
            dispatcher_.on_failures_committed(failures);
            query_service_.jobs_changed(changed);
        };
    });
}

}  // namespace pilot
