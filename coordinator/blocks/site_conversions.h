// A site's request, as the autoscaler and the journal need it.
#pragma once

#include "bootstrap/block_plan.h"
#include "coordinator/core/provision/autoscaler.h"
#include "proto/journal.pb.h"

namespace pilot {

core::BlockShape block_terms_of(const BlockPlan& plan, PoolId pool);
core::PoolRules pool_rules_of(const BlockPlan& plan);

wire::Promise promise_of(const BlockPlan& plan);
wire::Promise promise_of(const core::Offer& offer);
/// Brings back what had been learned from the site's nodes.
void recall_offer(const wire::Promise& promise, core::Offer& offer);

}  // namespace pilot
