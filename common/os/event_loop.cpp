#include "common/os/event_loop.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>

#include "common/os/system.h"

namespace pilot {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

struct EventLoop::State {
    asio::io_context io{1};
    asio::executor_work_guard<asio::io_context::executor_type> guard{io.get_executor()};
    asio::signal_set signals{io};
    std::function<void(int)> on_signal;

    void await_signal() {
        signals.async_wait([this](const boost::system::error_code& error, int signal) {
            if (error) return;
            on_signal(signal);
            await_signal();
        });
    }
};

struct EventLoop::Watch::State : std::enable_shared_from_this<State> {
    State(asio::io_context& io, int number) : descriptor(io, number) {}

    void await(Descriptor::wait_type readiness, Callback& slot, Callback callback) {
        if (slot) return;
        slot = std::move(callback);
        descriptor.async_wait(readiness, [self = shared_from_this(),
                                          &slot](const boost::system::error_code& /*error*/) {
            if (self->descriptor.is_open()) std::exchange(slot, nullptr)();
        });
    }

    Descriptor descriptor;
    Callback on_readable;
    Callback on_writable;
};

EventLoop::Watch::Watch(EventLoop& loop, int descriptor)
    : state_(std::make_shared<State>(loop.state_->io, descriptor)) {}

EventLoop::Watch::~Watch() { state_->descriptor.release(); }

void EventLoop::Watch::when_readable(Callback callback) {
    state_->await(Descriptor::wait_read, state_->on_readable, std::move(callback));
}

void EventLoop::Watch::when_writable(Callback callback) {
    state_->await(Descriptor::wait_write, state_->on_writable, std::move(callback));
}

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::post(Callback callback) { asio::post(state_->io, std::move(callback)); }

void EventLoop::on_signals(std::span<const int> signals, std::function<void(int)> handler) {
    for (const int signal : signals) state_->signals.add(signal);
    state_->on_signal = std::move(handler);
    state_->await_signal();
}

void EventLoop::run_once(Time deadline) {
    state_->io.run_one_for(std::min<Duration>(deadline - current_time(), 1h));
    state_->io.poll();
}

}  // namespace pilot
