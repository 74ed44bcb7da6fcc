// Every question that a client can ask is answered here, from the journal alone. So the answers
// are the same whether the coordinator gives them, or a client reads a stopped pilot's directory.
#pragma once

#include "coordinator/journal/selection.h"

namespace pilot {

bool is_report(const wire::Request& request);

/// With `may_wait`, there is no reply until there is news.
std::optional<wire::Reply> report(Journal& journal, const Selection& selection,
                                  const wire::Request& request, bool may_wait);

}  // namespace pilot
