#include "common/os/spawn.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <boost/process/v2/default_launcher.hpp>
#include <boost/process/v2/start_dir.hpp>
#include <boost/process/v2/stdio.hpp>
#include <csignal>

#include "common/os/file.h"
#include "common/text.h"

namespace pilot {
namespace {

namespace process = boost::process::v2;
using boost::system::error_code;
using Program = process::filesystem::path;

std::optional<rlimit> inherited_descriptor_limit;

error_code last_error() { return {errno, boost::system::system_category()}; }

/// A Boost.Process initializer that cuts the child loose from its parent's signals and files.
struct Isolate {
    const Launch& launch;

    error_code on_exec_setup(process::posix::default_launcher& /*launcher*/,
                             const Program& /*program*/, const char* const*& /*argv*/) const {
        const Isolation isolation = launch.isolation;
        if (isolation != Isolation::kNone &&
            (isolation == Isolation::kGroup ? ::setpgid(0, 0) : ::setsid()) < 0)
            return last_error();
        if (isolation == Isolation::kTerminal && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0)
            return last_error();
        if (isolation != Isolation::kSession && ::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
            return last_error();
        if (launch.debugger != 0) ::prctl(PR_SET_PTRACER, launch.debugger);
        if (launch.is_subreaper) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
        if (launch.stopped && ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0)
            return last_error();
        if (launch.extra < 0) {
            close_descriptors(3, ~0U);
        } else {
            if (::dup2(launch.extra, kExtraDescriptor) < 0 ||
                ::fcntl(kExtraDescriptor, F_SETFD, 0) != 0)
                return last_error();
            close_descriptors(3, kExtraDescriptor - 1);
            close_descriptors(kExtraDescriptor + 1, ~0U);
        }
        if (inherited_descriptor_limit) ::setrlimit(RLIMIT_NOFILE, &*inherited_descriptor_limit);
        for (const ResourceLimit& limit : launch.limits) ::setrlimit(limit.resource, &limit.values);
        if (!launch.has_default_signal_handling) use_default_signal_handling();
        const std::uint64_t none = 0;
        ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
        return {};
    }
};

/// A Boost.Process launcher whose child borrows the parent's memory until it execs. The stock
/// launchers copy the page tables, or re-register every descriptor of the event loop, per process.
class VforkLauncher : public process::posix::default_launcher {
public:
    template <typename... Initializers>
    error_code operator()(const Program& program, const char* const* argv,
                          Initializers... initializers) {
        error_ = process::posix::detail::on_setup(*this, program, argv, initializers...);
        if (error_) return error_;

        // A handler must not run in the child, on the parent's memory.
        sigset_t all;
        sigset_t previous;
        ::sigfillset(&all);
        if (has_handlers) ::pthread_sigmask(SIG_SETMASK, &all, &previous);
        const pid_t child = start_child(program, argv, initializers...);
        if (child < 0) error_ = last_error();
        if (has_handlers) ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);

        if (error_ && child > 0) ::waitpid(child, nullptr, 0);
        pid = child;
        return error_;
    }

    bool has_handlers = true;

private:
    /// Not inlined, so that the child cannot disturb the caller's variables.
    template <typename... Initializers>
    [[gnu::noinline, gnu::no_sanitize_thread]] pid_t start_child(const Program& program,
                                                                 const char* const* argv,
                                                                 Initializers&... initializers) {
        // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot set a parent-death signal
        const pid_t child = ::vfork();
        if (child != 0) return child;
        error_ = process::posix::detail::on_exec_setup(*this, program, argv, initializers...);
        if (!error_) {
            ::execve(program.c_str(), const_cast<char* const*>(argv),
                     const_cast<char* const*>(env));
            error_ = last_error();
        }
        ::syscall(SYS_exit_group, SpawnError::kCannotRun);  // sanitizers take _exit() for ours
        __builtin_unreachable();
    }

    error_code error_;  // written by the child
};

/// A traced child halts as its exec returns. It stays so when it is let go with a STOP pending.
void leave_stopped(pid_t child) {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WSTOPPED | WNOWAIT);
    ::kill(child, SIGSTOP);
    ::ptrace(PTRACE_DETACH, child, nullptr, nullptr);
    ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WSTOPPED | WNOWAIT);
}

[[noreturn]] void explain_failure(const Launch& launch, int code) {
    check_directory(launch.directory);
    std::string cause = describe_errno(code);
    if (code == ENOENT && ::access((Path(launch.directory) / launch.program).c_str(), F_OK) == 0) {
        cause =
            "its interpreter does not exist; check its #! line, and that it has no Windows line "
            "ends";
    }
    throw SpawnError(code == ENOENT ? SpawnError::kNotFound : SpawnError::kCannotRun,
                     fmt::format("cannot run {}: {}", launch.program, cause));
}

}  // namespace

pid_t spawn(const Launch& launch) {
    std::vector<const char*> argv;
    argv.reserve(launch.argv.size() + 2);
    for (const std::string& argument : launch.argv) argv.push_back(argument.c_str());
    argv.push_back(nullptr);
    std::vector<const char*> environment(launch.environment.size() + 1);
    std::ranges::copy(launch.environment, environment.begin());

    VforkLauncher launcher;
    launcher.env = environment.data();
    launcher.has_handlers = !launch.has_default_signal_handling;
    const auto start = [&](const Program& program) {
        return launcher(
            program, argv.data(),
            process::process_stdio{launch.stdio[0], launch.stdio[1], launch.stdio[2]},
            process::process_start_dir(launch.directory.empty() ? "." : launch.directory),
            Isolate{launch});
    };
    error_code error = start(launch.program);
    if (error.value() == ENOEXEC && launch.may_be_script) {
        argv[0] = launch.program.c_str();
        argv.insert(argv.begin(), "bash");
        error = start(find_bash(""));
    }
    if (error) explain_failure(launch, error.value());
    if (launch.stopped) leave_stopped(launcher.pid);
    return launcher.pid;
}

void close_descriptors(unsigned first, unsigned last) {
    constexpr long kCloseRange = 436;  // on every architecture; old headers lack it
    if (::syscall(kCloseRange, first, last, 0U) == 0) return;
    rlimit limit{};  // kernels before 5.9
    ::getrlimit(RLIMIT_NOFILE, &limit);
    for (rlim_t descriptor = first; descriptor < limit.rlim_cur && descriptor <= last; ++descriptor)
        ::close(static_cast<int>(descriptor));
}

// By system calls, since sanitizers keep a table of handlers, which a new child shares with us.
void use_default_signal_handling() {
    const std::array<std::uint64_t, 4> zeros{};  // SIG_DFL, and no flags
    for (int signal = 1; signal <= SIGSYS; ++signal)
        ::syscall(SYS_rt_sigaction, signal, zeros.data(), nullptr, sizeof zeros[0]);
}

void allow_many_descriptors() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    if (!inherited_descriptor_limit) inherited_descriptor_limit = limit;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::vector<ResourceLimit> limits_of_children() {
    std::vector<ResourceLimit> limits;
    for (const int resource :
         {RLIMIT_AS, RLIMIT_CORE, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_MEMLOCK,
          RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_RSS, RLIMIT_STACK}) {
        rlimit& values = limits.emplace_back(ResourceLimit{.resource = resource}).values;
        ::getrlimit(resource, &values);
        if (resource == RLIMIT_NOFILE) values = inherited_descriptor_limit.value_or(values);
    }
    return limits;
}

void check_directory(const std::string& directory) {
    if (directory.empty() || ::access((directory + "/.").c_str(), X_OK) == 0) return;
    throw SpawnError(SpawnError::kCannotRun, fmt::format("cannot enter the directory {}: {}",
                                                         directory, describe_errno(errno)));
}

std::string find_program(const std::string& name, std::string_view search_path,
                         const std::string& directory) {
    if (name.find('/') != std::string::npos) return name;
    for (const std::string_view entry :
         split(search_path.empty() ? "/usr/bin:/bin" : search_path, ':')) {
        const Path candidate = Path(directory) / entry / name;
        std::error_code ignored;
        if (::access(candidate.c_str(), X_OK) == 0 &&
            !std::filesystem::is_directory(candidate, ignored)) {
            return candidate;
        }
    }
    check_directory(directory);
    throw SpawnError(SpawnError::kNotFound, fmt::format("cannot run {}: not found in PATH", name));
}

std::string find_bash(std::string_view search_path) {
    return find_program(
        "bash", fmt::format("{}{}/bin:/usr/bin", search_path, search_path.empty() ? "" : ":"), "/");
}

std::vector<const char*> entries_of(const std::string& packed_environment) {
    std::vector<const char*> entries;
    for (const std::string_view entry : split(packed_environment, '\0')) {
        if (!entry.empty()) entries.push_back(&entry.front());
    }
    return entries;
}

}  // namespace pilot
