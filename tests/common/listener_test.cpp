#include "proto/transport/listener.h"

#include <gtest/gtest.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>

namespace pilot {
namespace {

TEST(ListenerTest, ASignalDoesNotMakeReceivingFail) {
    static std::atomic<int> signals_seen = 0;
    Listener listener(KeyPair::generate());
    const auto before = std::signal(SIGALRM, [](int /*signal*/) { ++signals_seen; });
    const itimerval often{.it_interval = {.tv_usec = 100}, .it_value = {.tv_usec = 100}};
    ::setitimer(ITIMER_REAL, &often, nullptr);
    const auto receive_meanwhile = [&] {
        while (signals_seen < 2000) {
            listener.on_readable();
            listener.receive();
        }
    };
    EXPECT_NO_THROW(receive_meanwhile());
    const itimerval never{};
    ::setitimer(ITIMER_REAL, &never, nullptr);
    static_cast<void>(std::signal(SIGALRM, before));
}

}  // namespace
}  // namespace pilot
