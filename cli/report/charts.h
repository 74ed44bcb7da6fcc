// Inline SVG. The page's style sheet gives it its colours.
#pragma once

#include "cli/report/usage.h"

namespace pilot::usage {

/// Users' text, for an element's content or an attribute. Line ends stay.
std::string escaped(std::string_view text);
/// Such as "3.2 ms" or "1h5m".
std::string describe_seconds(double seconds);
/// In the local time zone, as `pattern` has it for strftime().
std::string describe_time(double time, const char* pattern);

std::string chart_cores(const Summary& summary);
std::string chart_nodes(const Summary& summary);
std::string chart_durations(const Summary& summary);

}  // namespace pilot::usage
