#include "proto/script.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "proto/placeholders.h"

namespace pilot {
namespace {

using Word = google::protobuf::RepeatedPtrField<std::string>::const_iterator;

/// People take longer than this between saving a file and submitting it.
constexpr auto kGeneratedWithin = std::chrono::seconds(2);

bool is_named(const Path& program, std::initializer_list<std::string_view> names) {
    const std::string name = program.filename();
    return std::ranges::count(names, name.substr(0, name.find_last_not_of("0123456789.") + 1)) > 0;
}

/// Options that are not known end the search, since they may change the directory.
Word skip_wrappers(Word word, Word end) {
    const auto is_setting = [](const std::string& text) {
        return text == "-n" || text == "-v" || text.find('=') < text.find_first_of("-/") ||
               std::isdigit(static_cast<unsigned char>(text[0])) != 0;
    };
    while (word != end && is_named(*word, {"env", "nice", "nohup", "time", "timeout"}))
        word = std::find_if_not(word + 1, end, is_setting);
    return word;
}

/// Returns `end` if an option gives the code or a module instead.
Word skip_options(Word interpreter, Word end) {
    const bool is_a_shell = is_shell(*interpreter);
    Word word = interpreter + 1;
    for (; word != end && word->starts_with('-'); ++word) {
        const bool is_long = word->starts_with("--");
        if (is_long ? word->starts_with("--eval")
                    : word->find_first_of(is_a_shell ? "cs" : "cmeE") != std::string::npos)
            return end;
        const bool has_value = is_a_shell
                                   ? !is_long && (word->ends_with('o') || word->ends_with('O'))
                                   : *word == "-W" || *word == "-X";
        if (has_value && word + 1 != end) ++word;
    }
    return word;
}

}  // namespace

bool is_shell(const Path& program) {
    return is_named(program,
                    {"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "tcsh", "zsh"});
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
    const auto& argv = spec.argv();
    Word word = skip_wrappers(argv.begin(), argv.end());
    const bool has_interpreter =
        word != argv.end() && (is_shell(*word) || is_named(*word, {"python", "perl", "ruby",
                                                                   "Rscript", "julia", "node"}));
    if (has_interpreter) word = skip_options(word, argv.end());
    if (word == argv.end() || names_line(*word) ||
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
    std::error_code absent;
    script.set_is_generated(std::filesystem::last_write_time(file, absent) >
                            std::chrono::file_clock::now() - kGeneratedWithin);
    script.set_text(std::move(*text));
}

}  // namespace pilot
