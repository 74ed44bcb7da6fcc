// The fastest that this machine can run N processes: a pinned thread per core does nothing but
// vfork, exec /bin/true and wait. Usage: spawn_floor N
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

[[gnu::noinline]] bool run_true() {
    std::string program = "/bin/true";
    const std::array<char*, 2> argv{program.data(), nullptr};
    // NOLINTNEXTLINE(bugprone-unsafe-functions)
    const pid_t child = ::vfork();
    if (child == 0) {
        ::execve(argv[0], argv.data(), environ);
        ::_exit(1);
    }
    int status = 0;
    return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

void pin_to(std::size_t cpu) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    ::sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    std::atomic<long> left = std::stol(std::span(argv, 2)[1]);
    std::atomic<bool> has_failed = false;
    cpu_set_t allowed;
    ::sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<std::jthread> threads;
    for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        threads.emplace_back([&, cpu] {
            pin_to(cpu);
            while (left-- > 0) {
                if (!run_true()) has_failed = true;
            }
        });
    }
    threads.clear();
    return has_failed ? 1 : 0;
}
