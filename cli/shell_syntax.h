#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pilot {

/// As much of bash's syntax as tells whether a command is whole. Bash finds all other errors.
struct ShellSyntax {
    enum class Ending : std::uint8_t {
        kWhole,
        kContinued,     // by a backslash, or an operator
        kEscapedBlank,  // which looks like that
        kOpen,
    };

    static ShellSyntax of(std::string_view command);

    Ending ending = Ending::kWhole;
    std::string_view open;  // what is not closed, for users
    /// Where an `&` ends it.
    std::size_t background_at = std::string_view::npos;
    int background_jobs = 0;
    /// Still quoted. None unless it is one simple command without redirections.
    std::vector<std::string_view> words;
};

}  // namespace pilot
