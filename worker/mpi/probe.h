#pragma once

#include <cstdint>

namespace pilot {

/// In a rank: does what an MPI does as it starts. It publishes a value, meets the others at a
/// fence, and reads each one's. Returns how many ranks there are, or throws.
std::uint32_t greet_other_ranks();

}  // namespace pilot
