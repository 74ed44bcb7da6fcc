// Lines of --file. Bash runs them, unless it would only start a program.
#pragma once

#include <optional>
#include <set>

#include "common/os/environment.h"

namespace pilot {

std::vector<std::string> bash_command(const std::string& bash, const std::string& line);

/// The words of a line that bash would do no more than split at spaces; otherwise none.
std::vector<std::string> plain_words(std::string_view line);

/// What bash does before it starts a program. It is asked, since versions differ.
struct BashPrelude {
    /// Nothing if bash has more to do in this environment, such as reading BASH_ENV.
    static std::optional<BashPrelude> ask(const Environment& environment,
                                          const std::string& directory);

    std::set<std::string, std::less<>> own_commands;  // keywords, built-ins and functions
    EnvironmentChange variables;                      // apart from _, which names the program
};

}  // namespace pilot
