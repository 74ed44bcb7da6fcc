#include "common/process_tree.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <vector>

#include "common/error.h"
#include "common/file.h"
#include "common/text.h"

namespace pilot {
namespace {

struct ProcessStatus {
    bool ended;
    pid_t parent;
    std::uint64_t start_ticks;
};

std::optional<ProcessStatus> read_status(pid_t pid) try {
    const std::string line = read_file(fmt::format("/proc/{}/stat", pid));
    // See proc(5). The fields follow the program's name, which may hold anything.
    const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
    if (fields.size() <= 20) return std::nullopt;
    return ProcessStatus{
        .ended = fields[1] == "Z" || fields[1] == "X",
        .parent = parse_number<pid_t>(fields[2]).value_or(0),
        .start_ticks = parse_number<std::uint64_t>(fields[20]).value_or(0),
    };
} catch (const Error&) {
    return std::nullopt;
}

std::multimap<pid_t, pid_t> children_by_parent() {
    std::multimap<pid_t, pid_t> children;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const auto pid = parse_number<pid_t>(entry.path().filename().native());
        if (!pid) continue;
        if (const auto status = read_status(*pid)) children.emplace(status->parent, *pid);
    }
    return children;
}

}  // namespace

std::optional<std::uint64_t> process_start_ticks(pid_t pid) {
    const auto status = read_status(pid);
    return status && !status->ended ? std::optional(status->start_ticks) : std::nullopt;
}

void become_subreaper() {
    if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) fail_errno("cannot become a child subreaper");
}

std::size_t signal_descendants(int signal, const std::set<pid_t>& spared) {
    std::multimap<pid_t, pid_t> children = children_by_parent();
    std::vector<pid_t> family{::getpid()};
    for (std::size_t next = 0; next < family.size(); ++next) {
        while (const auto child = children.extract(family[next])) {
            if (spared.contains(child.mapped())) continue;
            ::kill(child.mapped(), signal);
            family.push_back(child.mapped());
        }
    }
    return family.size() - 1;
}

}  // namespace pilot
