#pragma once

#include <string>
#include <string_view>

namespace pilot {

/// BLAKE2b, as 32 hexadecimal digits.
std::string checksum_of(std::string_view bytes);

}  // namespace pilot
