#pragma once

#include "cli/report/usage.h"

namespace pilot::usage {

/// A whole HTML document, which has no script and fetches nothing.
std::string render_page(Summary summary, const wire::Counts& tasks);

}  // namespace pilot::usage
