#pragma once

#include "coordinator/agents/order_encoder.h"
#include "coordinator/clients/query_service.h"
#include "coordinator/journal/recorder.h"

namespace pilot {

/// Stores what has happened, and only then lets agents and clients hear of it.
///
/// Work for the journal is measured by its weight: a row weighs one, and so does as much output as
/// takes as long to store. Limiting the weight under way keeps clients' requests from queueing
/// behind a flood of results.
class CommitPipeline {
public:
    static constexpr std::size_t kCommitWeight = 1024;

    CommitPipeline(JournalThread& journal, Endpoint& endpoint, core::Dispatcher& dispatcher,
                   QueryService& query_service)
        : journal_(journal),
          endpoint_(endpoint),
          dispatcher_(dispatcher),
          query_service_(query_service) {}

    static std::size_t weight_of(const wire::Report& report);
    bool has_room() const { return unstored_weight_ < 2 * kCommitWeight; }

    /// What the next commit stores besides the dispatcher's records.
    Progress& progress() { return progress_; }
    void commit(core::Effects effects, OrderEncoder::Messages messages, std::size_t weight);

private:
    JournalThread& journal_;
    Endpoint& endpoint_;
    core::Dispatcher& dispatcher_;
    QueryService& query_service_;
    Progress progress_;
    std::size_t unstored_weight_ = 0;
};

}  // namespace pilot
