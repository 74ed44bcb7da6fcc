#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pilot {

/// The hosts of a list such as `login,rack[1-2]n[08-10,15]`, in order and with their zero
/// padding. A list that is malformed, or names more than a million hosts, is an error.
std::vector<std::string> expand_host_list(std::string_view list);

}  // namespace pilot
