// The fastest that this machine can run N processes: pinned threads do nothing but vfork, exec and
// wait. Usage: spawn_floor N THREADS PROGRAM [ARGUMENT...]
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

[[gnu::noinline]] bool run(char* const* argv) {
    // NOLINTNEXTLINE(bugprone-unsafe-functions)
    const pid_t child = ::vfork();
    if (child == 0) {
        ::execve(*argv, argv, environ);
        ::_exit(1);
    }
    int status = 0;
    return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

std::vector<std::size_t> allowed_cpus() {
    cpu_set_t allowed;
    ::sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<std::size_t> cpus;
    for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return cpus;
}

void pin_to(std::size_t cpu) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    ::sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 4) return 2;
    const std::span words(argv, static_cast<std::size_t>(argc));
    std::atomic<long> left = std::stol(words[1]);
    std::atomic<bool> has_failed = false;
    const std::vector<std::size_t> cpus = allowed_cpus();
    std::vector<std::jthread> threads;
    while (threads.size() < std::stoul(words[2])) {
        threads.emplace_back([&, cpu = cpus[threads.size() % cpus.size()]] {
            pin_to(cpu);
            while (left-- > 0) {
                if (!run(&words[3])) has_failed = true;
            }
        });
    }
    threads.clear();
    return has_failed ? 1 : 0;
}
