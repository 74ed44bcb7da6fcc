#include "common/placeholders.h"

#include <algorithm>

namespace pilot {

std::string fill_in(std::string_view text, std::initializer_list<Placeholder> placeholders) {
    std::string filled;
    for (auto brace = text.find('{'); brace != std::string_view::npos; brace = text.find('{')) {
        filled += text.substr(0, brace);
        text.remove_prefix(brace);
        const auto* const found = std::ranges::find_if(
            placeholders, [&](const Placeholder& each) { return text.starts_with(each.name); });
        const Placeholder used = found == placeholders.end() ? Placeholder{"{", "{"} : *found;
        filled += used.value;
        text.remove_prefix(used.name.size());
    }
    return filled.append(text);
}

}  // namespace pilot
