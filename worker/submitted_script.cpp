#include "worker/submitted_script.h"

#include <sys/stat.h>

#include <algorithm>

#include "common/spawn.h"
#include "common/text.h"
#include "proto/script.h"

namespace pilot {
namespace {

/// An interpreter that reads its script in one go has done so by then.
constexpr double kStartSeconds = 5;

constexpr const char* kPythonLoader =
    R"python(exec((lambda os, sys, name: (
sys.argv.pop(0), sys.path[:1] == [""] and sys.path.__setitem__(0, os.path.dirname(os.path.realpath(name))),
globals().update(__file__=os.path.abspath(name), __cached__=None),
compile(os.read(os.open("{}", os.O_RDONLY), {}), __file__, "exec"))[-1]
)(__import__("os"), __import__("sys"), __import__("sys").argv[1])))python";

/// As the kernel splits it: a program, and one argument at most.
std::vector<std::string> interpreter_of(std::string_view text) {
    if (!text.starts_with("#!")) return {find_bash("")};
    std::string_view line = text.substr(2, text.find('\n') - 2);
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    std::vector<std::string> words;
    for (std::size_t at = line.find_first_not_of(" \t"); at != std::string_view::npos;) {
        const std::size_t end = words.empty() ? line.find_first_of(" \t", at) : line.size();
        words.emplace_back(line.substr(at, end - at));
        at = line.find_first_not_of(" \t", end);
    }
    return words;
}

}  // namespace

SubmittedScript::SubmittedScript(const wire::JobSpec& spec)
    : script_(spec.script()),
      interpreter_(spec.argv().begin(), spec.argv().begin() + script_.word()) {
    if (interpreter_.empty()) interpreter_ = interpreter_of(script_.text());
    if (interpreter_.empty()) return;
    const bool is_looked_up = interpreter_.size() > 1 && Path(interpreter_[0]).filename() == "env";
    const auto program = interpreter_.begin() + (is_looked_up ? 1 : 0);
    language_ = Path(*program).filename();
    if (!std::all_of(program + 1, interpreter_.end(), is_plain_flag)) return;

    const std::string& copy = script_.copy_path();
    if (is_python(language_)) {
        loader_ = {"-c", fmt::format(kPythonLoader, copy, script_.text().size())};
    } else if (script_.text().find("BASH_SOURCE") != std::string::npos) {
        return;  // only reading a file sets that
    } else if (language_ == "bash") {
        interpreter_.emplace(program + 1, "--norc");
        loader_ = {"-c", fmt::format("eval \"$(<{})\"", copy)};
    } else if (language_ == "sh" || language_ == "dash") {
        loader_ = {"-c", ". " + copy};
    }
}

Path SubmittedScript::adapt(std::vector<std::string>& argv, const Path& directory) const {
    const auto name = argv.begin() + script_.word();
    if (loader_.empty()) {
        if (Path file = directory / *name; interpreter_.empty() || is_in(file)) return file;
        *name = script_.copy_path();
    }
    argv.erase(argv.begin(), name);
    argv.insert(argv.begin(), loader_.begin(), loader_.end());
    argv.insert(argv.begin(), interpreter_.begin(), interpreter_.end());
    return {};
}

bool SubmittedScript::may_have_misread(const Path& file, double started) const {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0 || is_in(file)) return false;
    // Shells and R read on as they go.
    return is_shell(language_) || language_ == "Rscript" ||
           static_cast<double>(status.st_ctim.tv_sec) < started + kStartSeconds;
}

bool SubmittedScript::is_in(const Path& file) const { return read_script(file) == script_.text(); }

}  // namespace pilot
