#include "proto/script.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "proto/placeholders.h"

namespace pilot {
namespace {

using Word = google::protobuf::RepeatedPtrField<std::string>::const_iterator;

/// A script this new was written by a program: people take longer between saving and submitting.
constexpr auto kGeneratedWithin = std::chrono::seconds(2);

bool is_named(const Path& program, std::initializer_list<std::string_view> names) {
    const std::string name = program.filename();
    return std::ranges::count(names, name.substr(0, name.find_last_not_of("0123456789.") + 1)) > 0;
}

/// Whether the option of an interpreter gives the code, or a module, in place of a script.
bool gives_code(const Path& interpreter, std::string_view option) {
    if (option.starts_with("--")) return option.starts_with("--eval");
    if (is_shell(interpreter)) return option.find_first_of("cs") != std::string_view::npos;
    // After one of these letters, the rest of the word is its value.
    const bool is_python = is_named(interpreter, {"python"});
    const std::string_view letters =
        option.substr(0, option.find_first_of(is_python ? "WX" : "IMir"));
    return letters.find_first_of(is_python ? "cm" : "eE") != std::string_view::npos;
}

bool takes_value(const Path& interpreter, std::string_view option) {
    if (is_shell(interpreter))
        return !option.starts_with("--") && (option.ends_with('o') || option.ends_with('O'));
    if (is_named(interpreter, {"julia"})) return is_among(option, {"-p", "-t"});
    return is_named(interpreter, {"python"}) ? is_among(option, {"-W", "-X"})
                                             : is_among(option, {"-I", "-r"});
}

/// Returns `end` if there is no script.
Word skip_options(Word interpreter, Word end) {
    Word word = interpreter + 1;
    for (; word != end && (word->starts_with('-') || word->starts_with('+')); ++word) {
        if (gives_code(*interpreter, *word)) return end;
        if (takes_value(*interpreter, *word) && word + 1 != end) ++word;
    }
    return word;
}

/// Returns the words of the first command in the shell code that does more than prepare another.
/// This only serves to name a job, so it knows nothing of quoting.
std::vector<std::string> first_command_in(std::string code) {
    std::ranges::replace_if(
        code, [](char letter) { return std::string_view(";&|").find(letter) < 3; }, '\n');
    for (const std::string_view command : split(code, '\n')) {
        std::vector<std::string> words;
        for (const std::string_view word : split(trim(command), ' ')) {
            const bool is_prefix = word == "exec" || word.find('=') != std::string_view::npos;
            if (!word.empty() && !(words.empty() && is_prefix)) words.emplace_back(word);
        }
        if (words.empty() || words.front().starts_with('#')) continue;
        if (is_among(words.front(), {"if", "for", "while", "until", "case"})) break;
        if (!is_among(words.front(), {".", "cd", "conda", "export", "ml", "mkdir", "module", "set",
                                      "source", "trap", "ulimit", "umask", "unset"}))
            return words;
    }
    return {};
}

/// Returns the name of what an interpreter runs, or an empty string if that has none.
std::string name_of_work(Word interpreter, Word end) {
    if (const Word script = skip_options(interpreter, end); script != end)
        return Path(*script).filename();
    const Word option = std::find_if(interpreter + 1, end, [&](const std::string& word) {
        return word.starts_with('-') && gives_code(*interpreter, word);
    });
    if (option == end || option + 1 == end) return "";
    if (!is_shell(*interpreter)) return option->ends_with('m') ? *(option + 1) : "";
    if (option->find('c') == std::string::npos) return "";
    wire::JobSpec inner;
    for (std::string& word : first_command_in(*(option + 1))) inner.add_argv(std::move(word));
    return default_job_name(inner);
}

}  // namespace

std::string default_job_name(const wire::JobSpec& spec) {
    const auto& argv = spec.argv();
    if (argv.empty()) return "";
    Word program = argv.begin() + skip_wrappers(spec);
    if (program == argv.end() || program->starts_with('-')) program = argv.begin();
    const std::string work = is_interpreter(*program) ? name_of_work(program, argv.end()) : "";
    const bool is_plain =
        !work.empty() && work.find_first_of("{}$()<>'\"`[\\") == std::string::npos;
    return is_plain ? work : Path(*program).filename().native();
}

bool is_interpreter(const Path& program) {
    return is_shell(program) ||
           is_named(program, {"python", "perl", "ruby", "Rscript", "julia", "node"});
}

// An option that is not known ends the search, since it may change the directory.
int skip_wrappers(const wire::JobSpec& spec) {
    int at = 0;
    while (at < spec.argv_size() &&
           is_named(spec.argv(at), {"env", "nice", "nohup", "time", "timeout"})) {
        for (++at; at < spec.argv_size(); ++at) {
            const std::string& word = spec.argv(at);
            const bool is_number =
                word.find_first_not_of("-0123456789.smhd") == std::string::npos &&
                word.find_first_of("0123456789") <= 1;
            if (is_among(word, {"-k", "-n", "-s", "-u"})) {
                ++at;
            } else if (!is_number && word != "-v" && word.find('=') >= word.find_first_of("-/")) {
                break;
            }
        }
    }
    return std::min(at, spec.argv_size());
}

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
    std::string text = read_all(opened.get(), file.native(), kMaxScriptBytes);
    return text.find('\0') == std::string::npos ? std::optional(std::move(text)) : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

bool has_directives(const wire::Script& script) {
    return !script.directive_prefix().empty() || script.text().starts_with("#PILOT") ||
           script.text().find("\n#PILOT") != std::string::npos;
}

void attach_script(wire::JobSpec& spec) {
    const auto& argv = spec.argv();
    Word word = argv.begin() + skip_wrappers(spec);
    const bool has_interpreter = word != argv.end() && is_interpreter(*word);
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
