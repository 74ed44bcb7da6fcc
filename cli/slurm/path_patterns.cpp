#include "cli/slurm/path_patterns.h"

#include <algorithm>

#include "common/error.h"
#include "common/os/user.h"
#include "common/text.h"

namespace pilot::slurm {
namespace {

constexpr unsigned kMaxPadding = 10;
/// Slurm gives this as the array index of a job that is no array.
constexpr std::string_view kNoArrayIndex = "4294967294";

/// Returns nothing for a letter that Slurm leaves as it is.
std::optional<std::string> replacement_for(char letter, unsigned width, const PatternFacts& facts) {
    const auto number = [&](std::string_view name) {
        return width > 1 ? fmt::format("{{{}:{}}}", name, width) : fmt::format("{{{}}}", name);
    };
    const auto padded = [&](std::uint32_t value) {
        return fmt::format("{:0{}}", value, std::max(width, 1U));
    };
    switch (letter) {
        case 'A':
            return number("first_serial");
        case 'a':
            return facts.is_array ? number("task") : std::string(kNoArrayIndex);
        case 'b':
            return facts.is_array ? number("last_digit") : std::string(1, kNoArrayIndex.back());
        case 'J':
            return number("serial") + (facts.step ? fmt::format(".{}", *facts.step) : "");
        case 'j':
            return number("serial");
        case 'N':
            return "{node}";
        case 'n':
            return facts.step ? number("node_index") : padded(0);
        case 'r':
            return number("restarts");
        case 's':
            return facts.step ? padded(*facts.step) : "batch";
        case 't':
            return facts.step ? number("rank") : padded(0);
        case 'u':
            return literal(user_name());
        case 'x':
            return literal(facts.job_name);
        default:
            return std::nullopt;
    }
}

}  // namespace

std::string to_placeholders(std::string_view pattern, const PatternFacts& facts) {
    // A backslash anywhere turns all replacement off.
    if (pattern.find('\\') != std::string_view::npos)
        return literal(replace_all(pattern, "\\", ""));
    std::string path;
    while (true) {
        const auto percent = pattern.find('%');
        const auto end = pattern.find_first_not_of("0123456789", percent + 1);
        if (percent == std::string_view::npos || end == std::string_view::npos)
            return path + literal(pattern);
        path += literal(pattern.substr(0, percent));
        const std::string_view digits = pattern.substr(percent + 1, end - percent - 1);
        const unsigned width = std::min(parse_number<unsigned>(digits).value_or(0), kMaxPadding);
        const std::string_view whole = pattern.substr(percent, end - percent + 1);
        path += replacement_for(pattern[end], width, facts)
                    .value_or(whole == "%%" ? "%" : literal(whole));
        pattern.remove_prefix(end + 1);
    }
}

}  // namespace pilot::slurm
