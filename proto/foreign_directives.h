#pragma once

#include <cstdint>
#include <string_view>

namespace pilot {

enum class OwnDirectives : std::uint8_t { kRead, kUnread };

/// Refuses a script or a list of commands with a line that asks for something, and that would pass
/// for a comment: another tool's directive, or a near miss of pilot's. One whose own `#PILOT` lines
/// are read has been written for pilot, and passes.
void refuse_foreign_directives(std::string_view text, std::string_view source, OwnDirectives own);

}  // namespace pilot
