#include "proto/protocol.h"

#include "common/text.h"

namespace pilot {

std::string latest_pilot_options(const wire::Reply& reply) {
    if (reply.origins().empty()) return "";
    const wire::BlockSpec& spec = reply.origins().rbegin()->spec();
    std::vector<std::string> words(spec.arguments().begin(), spec.arguments().end());
    if (words.empty() && !spec.here() && spec.site_name() != "manual")
        words = {"--site", spec.site_name()};
    return words.empty() ? "" : " " + shell_join(words);
}

}  // namespace pilot
