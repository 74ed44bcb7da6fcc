#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "common/os/event_loop.h"
#include "coordinator/journal/journal.h"

namespace pilot {

/// Keeps the disk away from the event loop. Whatever piles up during one commit shares the next.
class JournalThread {
public:
    /// Runs on the event loop once the work, and all work before it, is on disk.
    using Then = EventLoop::Callback;
    using Work = std::function<Then(Journal&)>;

    /// Returns once the state directory is in sight and ours, and else throws. With `looks_again`
    /// it
    /// does not go by what it has seen lately.
    using Guard = std::function<void(bool looks_again)>;

    /// A failure of the journal is thrown from the loop.
    JournalThread(EventLoop& loop, Journal& journal, Guard guard);
    JournalThread(const JournalThread&) = delete;
    JournalThread& operator=(const JournalThread&) = delete;
    /// Finishes the work that was posted.
    ~JournalThread();

    void post(Work work);
    /// Waits only for the work before it.
    void then(Then sequel) {
        post([sequel = std::move(sequel)](Journal& /*journal*/) { return sequel; });
    }

    /// When the transaction that is under way began; never, if there is none.
    Time busy_since() const { return busy_since_; }

private:
    void run();
    /// Returns false once the thread is to end.
    bool take_work();
    void check_files();

    EventLoop& loop_;
    Journal& journal_;
    Guard guard_;
    std::deque<Work> taken_;  // only the thread looks at it
    std::atomic<Time> busy_since_ = kNever;
    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::vector<Work> pending_;
    bool ending_ = false;
    std::thread thread_;
};

}  // namespace pilot
