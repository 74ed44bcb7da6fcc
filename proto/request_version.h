#pragma once

#include "proto/protocol.h"

namespace pilot {

/// Version 2 is version 1 with more options for jobs. The coordinator accepts both.
inline constexpr std::uint32_t kLatestRequestVersion = 2;

/// A coordinator that was started before an upgrade would ignore the options that it does not know,
/// so it must refuse what may have some. It can still be asked questions, and be stopped.
inline std::uint32_t version_of(const wire::Request& request) {
    const bool has_options =
        request.has_submit() || request.has_submit_many() || request.has_retry();
    return has_options ? kLatestRequestVersion : kProtocolVersion;
}

inline bool is_spoken(std::uint32_t version) {
    return version >= kProtocolVersion && version <= kLatestRequestVersion;
}

}  // namespace pilot
