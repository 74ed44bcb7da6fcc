#pragma once

#include "cli/json.h"
#include "proto/client.pb.h"

namespace pilot {

inline Json json_of(const wire::Counts& counts) {
    return {{"waiting", counts.waiting()},
            {"running", counts.running()},
            {"succeeded", counts.succeeded()},
            {"failed", counts.failed()},
            {"cancelled", counts.cancelled()}};
}

}  // namespace pilot
