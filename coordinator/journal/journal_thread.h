#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "common/event_loop.h"
#include "coordinator/journal/journal.h"

namespace pilot {

/// Keeps the disk away from the event loop. Whatever piles up during one commit shares the next.
class JournalThread {
public:
    /// Runs on the event loop once the work, and all work before it, is on disk.
    using Then = EventLoop::Callback;
    using Work = std::function<Then(Journal&)>;

    /// A failure of the journal is thrown from the loop. `guard` runs before each transaction.
    JournalThread(EventLoop& loop, Journal& journal, std::function<void()> guard);
    JournalThread(const JournalThread&) = delete;
    JournalThread& operator=(const JournalThread&) = delete;
    /// Finishes the work that was posted.
    ~JournalThread();

    void post(Work work);
    /// Waits only for the work before it.
    void then(Then sequel) {
        post([sequel = std::move(sequel)](Journal& /*journal*/) { return sequel; });
    }

private:
    void run();
    std::vector<Work> take_batch();

    EventLoop& loop_;
    Journal& journal_;
    std::function<void()> guard_;
    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::vector<Work> pending_;
    bool ending_ = false;
    std::thread thread_;
};

}  // namespace pilot
