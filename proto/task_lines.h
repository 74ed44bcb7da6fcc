#pragma once

#include <cstdint>
#include <string_view>

#include "proto/job.pb.h"

namespace pilot {

/// Takes the first task's line off the front of a TaskList's. Throws if it is cut short.
std::string_view take_line(std::string_view& lines, wire::JobSpec::Kind kind);

}  // namespace pilot
