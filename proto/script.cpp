#include "proto/script.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "proto/placeholders.h"

namespace pilot {

bool is_shell(const Path& program) {
    constexpr auto kShells = std::to_array<std::string_view>(
        {"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "tcsh", "zsh"});
    return std::ranges::count(kShells, program.filename().native()) > 0;
}

bool is_python(const Path& program) {
    const std::string name = program.filename();
    return name.starts_with("python") &&
           name.find_first_not_of("0123456789.", 6) == std::string::npos;
}

bool is_plain_flag(const std::string& word) {
    return word == "--login" || (word.size() > 1 && word.starts_with('-') &&
                                 word.find_first_not_of("BEelux", 1) == std::string::npos);
}

std::optional<std::string> read_script(const Path& file) try {
    std::error_code absent;
    if (!std::filesystem::is_regular_file(file, absent)) return std::nullopt;
    const Fd opened = open_file(file, O_RDONLY);
    std::string start(256, '\0');  // it spares reading a large program
    const ssize_t count = ::pread(opened.get(), start.data(), start.size(), 0);
    if (count < 0 || start.find('\0') < static_cast<std::size_t>(count)) return std::nullopt;
    std::string text = read_all(opened.get(), file.native(), kLargestScript);
    return text.find('\0') == std::string::npos ? std::optional(std::move(text)) : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

void attach_script(wire::JobSpec& spec) {
    if (spec.argv().empty()) return;
    const auto& argv = spec.argv();
    const bool has_interpreter = is_shell(argv[0]) || is_python(argv[0]);
    const auto word = has_interpreter
                          ? std::find_if_not(argv.begin() + 1, argv.end(), is_plain_flag)
                          : argv.begin();
    if (word == argv.end() || word->starts_with('-') || names_line(*word) ||
        (!spec.directory_pattern().empty() && Path(*word).is_relative()))
        return;
    const Path file = Path(spec.directory()) / *word;
    if (has_interpreter ||
        (word->find('/') != std::string::npos && ::access(file.c_str(), X_OK) == 0))
        attach_script(spec, static_cast<int>(word - argv.begin()), file);
}

void attach_script(wire::JobSpec& spec, int word, const Path& file) {
    std::optional<std::string> text = read_script(file);
    if (!text) return;
    wire::Script& script = *spec.mutable_script();
    script.set_word(static_cast<std::uint32_t>(word));
    script.set_path(file);
    script.set_text(std::move(*text));
}

}  // namespace pilot
