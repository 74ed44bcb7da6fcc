#include "worker/task/shell_line.h"

#include <algorithm>

#include "common/os/command.h"
#include "common/text.h"

namespace pilot {

// Without --norc, bash reads ~/.bashrc where it finds variables of ssh.
std::vector<std::string> bash_command(const std::string& bash, const std::string& line) {
    return {bash, "--norc", "-c", "--", line, "bash"};
}

std::vector<std::string> plain_words(std::string_view line) {
    std::vector<std::string> words;
    for (const std::string_view word : split(line, ' ')) {
        if (word.empty()) continue;
        if (shell_quote(word) != word) return {};
        words.emplace_back(word);
    }
    // It could be an assignment, or name a job.
    if (!words.empty() && words.front().find_first_of("=%") != std::string::npos) return {};
    return words;
}

std::optional<BashPrelude> BashPrelude::ask(const Environment& environment,
                                            const std::string& directory) try {
    const std::string search_path = value_of(environment, "PATH");
    const auto is_set = [&](const char* name) { return environment.contains(name); };
    const auto is_absolute = [](std::string_view entry) { return entry.starts_with('/'); };
    if (std::ranges::any_of(std::array{"BASH_ENV", "BASHOPTS", "SHELLOPTS", "EXECIGNORE"},
                            is_set) ||
        !std::ranges::all_of(split(search_path, ':'), is_absolute))
        return std::nullopt;
    const auto run = [&](const std::string& line) {
        const CommandResult result =
            run_command({bash_command(find_bash(search_path), line), environment, directory}, 2s);
        if (!result.ok() || !result.err.empty()) fail("{}", result.err);
        return result.out;
    };
    BashPrelude prelude;
    const std::string commands = run("compgen -bk -A function");
    for (const std::string_view name : split(commands, '\n')) prelude.own_commands.emplace(name);
    prelude.variables =
        EnvironmentChange::between(environment, unpack_environment(run("/usr/bin/env -0")));
    if (prelude.variables.after.contains("PWD")) return std::nullopt;  // it may differ by task
    prelude.variables.before["_"] = value_of(environment, "_");
    prelude.variables.after.erase("_");
    return prelude;
} catch (const Error&) {
    return std::nullopt;
}

}  // namespace pilot
