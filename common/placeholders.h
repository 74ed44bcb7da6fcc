#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace pilot {

struct Placeholder {
    std::string_view name;  // with its braces
    std::string_view value;
};

/// Replaces in one pass, so that a value that looks like a placeholder stays as it is.
std::string fill_in(std::string_view text, std::initializer_list<Placeholder> placeholders);

}  // namespace pilot
