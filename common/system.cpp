#include "common/system.h"

#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <csignal>
#include <cstring>
#include <ctime>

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

Path own_executable() {
    // The kernel adds a suffix once the file has been replaced, as by an upgrade.
    constexpr std::string_view kReplaced = " (deleted)";
    std::string path = std::filesystem::read_symlink("/proc/self/exe");
    if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
    return path;
}

unsigned current_umask() {
    const mode_t mask = ::umask(0);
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
    if (::getentropy(&bits, sizeof bits) != 0) fail_errno("cannot get random bytes");
    return fmt::format("{:016x}", bits);
}

std::string signal_name(int signal) {
    const char* const name = ::sigabbrev_np(signal);
    return name != nullptr ? name : std::to_string(signal);
}

}  // namespace pilot
