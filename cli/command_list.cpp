#include "cli/command_list.h"

#include <algorithm>
#include <array>

#include "cli/shell_syntax.h"
#include "common/text.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

class ListBuilder {
public:
    explicit ListBuilder(const std::string& source) : source_(source) {}

    [[noreturn]] void refuse(std::uint64_t number, std::string_view cause) const {
        fail("{}, line {}: {}", source_, number, cause);
    }

    void check_size(std::uint64_t number, std::string_view line) const {
        if (line.size() > kLongestLine)
            refuse(number, fmt::format("it is longer than the limit of {} bytes", kLongestLine));
    }

    void add(std::uint64_t number, std::string_view line) {
        check_size(number, line);
        numbering_.append({.first = number});
        tasks_.mutable_lines()->append(line).push_back('\0');
    }

    wire::TaskList finish(std::string_view things) {
        if (numbering_.size() == 0)
            fail("{} has no {}, so there is nothing to run", source_, things);
        set_numbering(tasks_, numbering_);
        return std::move(tasks_);
    }

private:
    const std::string& source_;
    wire::TaskList tasks_;
    Numbering numbering_;
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, word) != words.end();
}

bool is_assignment(std::string_view word) {
    const std::string_view name = word.substr(0, word.find('='));
    return !name.empty() && name != word && std::ranges::all_of(name, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_';
    });
}

/// Whether it does nothing but prepare the shell for later lines.
bool only_changes_shell(const std::vector<std::string_view>& words) {
    const std::string_view first = words.front();
    const std::string_view second = words.size() > 1 ? words[1] : "";
    if (is_among(first, {"cd", "pushd", "export", "unset", "alias", "set", "shopt", "umask", "ml"}))
        return !second.empty();
    if (first == "ulimit") return words.size() > 2;
    if (first == "module")
        return is_among(
            second, {"load", "add", "unload", "rm", "purge", "swap", "switch", "use", "restore"});
    if (is_among(first, {"conda", "mamba", "micromamba", "spack"}))
        return is_among(second, {"activate", "deactivate", "load"});
    if (is_among(first, {"source", "."}))
        return second.ends_with("activate") || second.ends_with("rc") ||
               second.ends_with("profile");
    return std::ranges::all_of(words, is_assignment);
}

/// Why no other command may follow this one; empty if any may.
std::string_view objection_to_followers(const ShellSyntax& syntax) {
    if (syntax.words.empty()) return "";
    if (syntax.words.front() == "wait")
        return "lines run side by side, so `wait` holds nothing back; submit what follows with "
               "--after";
    if (!only_changes_shell(syntax.words)) return "";
    return "each line has a shell of its own, so this would not reach the next; do it before you "
           "submit, or join the lines with &&";
}

}  // namespace

wire::TaskList tasks_of_lines(std::string_view text, const std::string& source) {
    ListBuilder list(source);
    std::uint64_t number = 0;
    for (const std::string_view line : text_lines(text, source)) {
        ++number;
        if (!trim(line).empty()) list.add(number, line);
    }
    return list.finish("lines");
}

wire::TaskList tasks_of_commands(std::string_view text, const std::string& source) {
    using enum ShellSyntax::Ending;
    ListBuilder list(source);
    const std::vector<std::string_view> lines = text_lines(text, source);
    std::pair<std::uint64_t, std::string_view> objection;
    std::string command;
    for (std::size_t next = 0; next < lines.size();) {
        command = lines[next++];
        const std::uint64_t number = next;
        if (trim(command).empty() || trim(command).starts_with('#')) continue;
        if (!objection.second.empty()) list.refuse(objection.first, objection.second);
        ShellSyntax syntax = ShellSyntax::of(command);
        for (; syntax.ending == kContinued && next < lines.size();
             syntax = ShellSyntax::of(command))
            list.check_size(number, command.append("\n").append(lines[next++]));
        if (syntax.ending == kContinued) list.refuse(next, "it goes on, but no line follows");
        if (syntax.ending == kEscapedBlank)
            list.refuse(next, "a blank follows its last backslash, which so continues nothing");
        if (syntax.ending == kOpen)
            list.refuse(number, fmt::format("{} is not closed. Each line is a task; put what needs "
                                            "more lines in a script",
                                            syntax.open));
        if (syntax.background_at != std::string::npos && syntax.background_jobs > 1)
            list.refuse(number,
                        "it would end while its commands run in the background; give each a line "
                        "of its own");
        objection = {number, objection_to_followers(syntax)};
        // Every task runs beside the others anyway, and the command's status is the one to keep.
        list.add(number, std::string_view(command).substr(0, syntax.background_at));
    }
    return list.finish("commands");
}

}  // namespace pilot
