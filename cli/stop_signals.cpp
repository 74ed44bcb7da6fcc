#include "cli/stop_signals.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace pilot {
namespace {

std::atomic<int> notice_pipe = -1;
std::atomic<int> first_signal = 0;

void note_signal(int signal) {
    int none = 0;
    first_signal.compare_exchange_strong(none, signal);
    [[maybe_unused]] const ssize_t written = ::write(notice_pipe, "!", 1);
}

}  // namespace

StopSignals::StopSignals() {
    notice_pipe = pipe_.write.get();
    struct sigaction once{};
    once.sa_handler = note_signal;
    once.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction before{};
        ::sigaction(signal, nullptr, &before);
        const bool is_under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
        if (!is_under_nohup) ::sigaction(signal, &once, nullptr);
    }
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

StopSignals::~StopSignals() { notice_pipe = -1; }

int StopSignals::exit_status() const {
    pollfd notice{.fd = descriptor(), .events = POLLIN};
    return ::poll(&notice, 1, 0) > 0 ? 128 + first_signal : 0;
}

}  // namespace pilot
