// Every question that a client can ask is answered here, from the journal alone. So the answers
// are the same whether the coordinator gives them, or a client reads a stopped pilot's directory.
#pragma once

#include "coordinator/journal/read/selection.h"

namespace pilot {

/// Whether unfinished tasks can still hope for a worker. If not, the reply says why.
bool is_worth_waiting(Journal& journal, wire::Reply& reply);

bool is_report(const wire::Request& request);

/// With `may_wait`, there is no reply until there is news.
std::optional<wire::Reply> report(Journal& journal, const Selection& selection,
                                  const wire::Request& request, bool may_wait);

}  // namespace pilot
