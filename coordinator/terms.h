// A site's request, as the planner and the journal need it.
#pragma once

#include "bootstrap/block_plan.h"
#include "coordinator/core/planner.h"
#include "proto/journal.pb.h"

namespace pilot {

core::BlockTerms block_terms_of(const BlockPlan& plan, PoolId pool);
core::PoolRules pool_rules_of(const BlockPlan& plan);

wire::Promise promise_of(const BlockPlan& plan);
wire::Promise promise_of(const core::Offer& offer);
/// Brings back what had been learned from the site's nodes.
void recall_offer(const wire::Promise& promise, core::Offer& offer);

}  // namespace pilot
