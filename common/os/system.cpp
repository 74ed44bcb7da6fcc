#include "common/os/system.h"

#include <link.h>
#include <sodium.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>

#include "common/error.h"
#include "common/text.h"

namespace pilot {

Time current_time() {
    timespec time{};
    ::clock_gettime(CLOCK_BOOTTIME, &time);
    return Time(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000));
}

double unix_time() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
        .count();
}

std::string host_name() {
    utsname names{};
    ::uname(&names);
    return std::data(names.nodename);
}

std::string boot_id() { return std::string(trim(read_file("/proc/sys/kernel/random/boot_id"))); }

std::string process_namespaces() {
    std::error_code unsupported;
    return std::filesystem::read_symlink("/proc/self/ns/pid", unsupported).native() +
           std::filesystem::read_symlink("/proc/self/ns/time", unsupported).native();
}

std::vector<Path> loaded_libraries() {
    std::vector<Path> loaded;
    ::dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
            static_cast<std::vector<Path>*>(list)->emplace_back(library->dlpi_name);
            return 0;
        },
        &loaded);
    std::erase_if(loaded, [](const Path& file) { return !file.is_absolute(); });
    return loaded;
}

Path own_executable() {
    // The kernel adds a suffix once the file has been replaced, as by an upgrade.
    constexpr std::string_view kReplaced = " (deleted)";
    std::string path = std::filesystem::read_symlink("/proc/self/exe");
    if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
    return path;
}

unsigned current_umask() {
    // It can only be read by setting it. A file that another thread makes meanwhile is private.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const mode_t mask = ::umask(077);
    ::umask(mask);
    return mask;
}

Fd watch_blocked_signals() {
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    Fd signals(::signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals) fail_errno("cannot watch signals");
    return signals;
}

std::string random_token() {
    std::uint64_t bits = 0;
    ::randombytes_buf(&bits, sizeof bits);
    return fmt::format("{:016x}", bits);
}

int parse_signal(const std::string& text) {
    const std::string name = to_upper(text);
    for (int number = 1; number <= SIGRTMAX; ++number) {
        if (name == signal_name(number) || name == "SIG" + signal_name(number) ||
            name == std::to_string(number))
            return number;
    }
    fail("'{}' is not a signal; write a name such as USR1 or CONT, or a number", text);
}

std::string signal_name(int signal) {
    // glibc has had these only since 2.32.
    static const std::map<int, std::string> names{
        {SIGHUP, "HUP"},       {SIGINT, "INT"},   {SIGQUIT, "QUIT"},   {SIGILL, "ILL"},
        {SIGTRAP, "TRAP"},     {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},     {SIGFPE, "FPE"},
        {SIGKILL, "KILL"},     {SIGUSR1, "USR1"}, {SIGSEGV, "SEGV"},   {SIGUSR2, "USR2"},
        {SIGPIPE, "PIPE"},     {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},   {SIGCHLD, "CHLD"},
        {SIGCONT, "CONT"},     {SIGSTOP, "STOP"}, {SIGTSTP, "TSTP"},   {SIGTTIN, "TTIN"},
        {SIGTTOU, "TTOU"},     {SIGURG, "URG"},   {SIGXCPU, "XCPU"},   {SIGXFSZ, "XFSZ"},
        {SIGVTALRM, "VTALRM"}, {SIGPROF, "PROF"}, {SIGWINCH, "WINCH"}, {SIGPOLL, "POLL"},
        {SIGPWR, "PWR"},       {SIGSYS, "SYS"}};
    return names.contains(signal) ? names.at(signal) : std::to_string(signal);
}

}  // namespace pilot
