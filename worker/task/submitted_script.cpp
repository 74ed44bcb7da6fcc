#include "worker/task/submitted_script.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/script.h"

namespace pilot {
namespace {

/// An interpreter has opened its script by then.
constexpr double kOpeningSeconds = 2;
/// A loop that has left the file alone for so long has probably ended.
constexpr double kSettlingSeconds = 10;

double seconds_in(const timespec& time) {
    return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(
        words, [&](auto word) { return text.find(word) != std::string_view::npos; });
}

/// A copy serves a line that only wants the folder, or that prints how to use the script.
bool looks_at_own_name(std::string_view text) {
    return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
        const bool names_itself = mentions(line, {"$0", "${0", "BASH_SOURCE", "__file__", "argv[0]",
                                                  "__FILE__", "PROGRAM_FILE", "commandArgs"});
        const bool takes_name = mentions(line, {"basename", "##*/", "$0.", "${0}."});
        const bool is_harmless = mentions(line, {"usage:", "Usage:"}) ||
                                 (!takes_name && mentions(line, {"dirname", "%/*", "awk"}));
        return names_itself && !is_harmless;
    });
}

/// Shells and R read on as they go.
bool is_read_at_once(const wire::Script& script, const std::vector<std::string>& argv) {
    std::vector<std::string> words(argv.begin(), argv.begin() + script.word());
    if (const std::string_view text = script.text(); text.starts_with("#!")) {
        for (const std::string_view word : split(text.substr(2, text.find('\n') - 2), ' '))
            words.emplace_back(word);
    }
    const auto interpreter = std::ranges::find_if(words, is_interpreter);
    return interpreter != words.end() && !is_shell(*interpreter) &&
           !interpreter->ends_with("Rscript");
}

}  // namespace

SubmittedScript::SubmittedScript(const wire::Script& script, std::vector<std::string>& argv,
                                 const Path& directory)
    : script_(script), started_(unix_time()), is_read_at_once_(is_read_at_once(script, argv)) {
    std::string& name = argv.at(script.word());
    if (script.path().empty()) {
        name = script.copy_path();
        return;
    }
    const Path file = directory / name;
    struct stat status{};
    const bool exists = ::stat(file.c_str(), &status) == 0;
    const bool is_unchanged = exists && read_script(file) == script.text();
    if (script.is_from_elsewhere() && exists && !is_unchanged) {
        fail(
            "the site's {} differs from the script that you submitted; make them the same, or "
            "rename one",
            printable(file.lexically_normal().native()));
    }
    const bool is_at_risk = script.is_generated() &&
                            started_ < seconds_in(status.st_mtim) + kSettlingSeconds &&
                            !looks_at_own_name(script.text());
    const std::optional<Path> copy =
        is_unchanged && !is_at_risk ? std::nullopt : make_copy(name, directory);
    if (copy || !is_unchanged) {
        name = copy.value_or(script.copy_path());
    } else {
        original_ = file;
        inode_ = status.st_ino;
    }
}

SubmittedScript::~SubmittedScript() {
    if (!copy_.empty()) ::unlink(copy_.c_str());
}

void SubmittedScript::switch_to_copy(std::vector<std::string>& argv, const Path& directory) {
    if (original_.empty()) return;
    original_.clear();
    std::string& name = argv.at(script_.word());
    name = make_copy(name, directory).value_or(script_.copy_path());
}

std::optional<Path> SubmittedScript::make_copy(const Path& name, const Path& directory) try {
    std::error_code absent;
    // Python and its kin look for modules beside a link's target. Shell scripts look beside the
    // link, unless they resolve it.
    const bool follows_link =
        is_read_at_once_ || mentions(script_.text(), {"readlink", "realpath"});
    const Path real = follows_link && std::filesystem::is_symlink(directory / name, absent)
                          ? std::filesystem::weakly_canonical(directory / name, absent)
                          : name;
    Path hidden = real;
    hidden.replace_filename(
        fmt::format(".pilot-{}-{}", random_token().substr(0, 8), real.filename().native()));
    const Fd file = open_file(directory / hidden, O_WRONLY | O_CREAT | O_EXCL);
    copy_ = directory / hidden;
    ::fchmod(file.get(), S_IRWXU);
    write_all(file.get(), script_.text(), copy_.native());
    return hidden;
} catch (const Error&) {
    return std::nullopt;
}

bool SubmittedScript::may_have_misread(bool has_failed) const {
    if (original_.empty()) return false;
    struct stat status{};
    if (::stat(original_.c_str(), &status) != 0)
        return has_failed && unix_time() < started_ + kOpeningSeconds;
    const bool was_exposed = (status.st_ino == inode_ && !is_read_at_once_) ||
                             seconds_in(status.st_ctim) < started_ + kOpeningSeconds;
    return was_exposed && read_script(original_) != script_.text();
}

}  // namespace pilot
