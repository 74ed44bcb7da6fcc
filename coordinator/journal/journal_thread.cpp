#include "coordinator/journal/journal_thread.h"

namespace pilot {

JournalThread::JournalThread(EventLoop& loop, Journal& journal, std::function<void()> guard)
    : loop_(loop), journal_(journal), guard_(std::move(guard)), thread_([this] { run(); }) {}

JournalThread::~JournalThread() {
    {
        const std::scoped_lock lock(mutex_);
        ending_ = true;
    }
    wakeup_.notify_one();
    thread_.join();
}

void JournalThread::post(Work work) {
    {
        const std::scoped_lock lock(mutex_);
        pending_.push_back(std::move(work));
    }
    wakeup_.notify_one();
}

void JournalThread::run() try {
    for (auto batch = take_batch(); !batch.empty(); batch = take_batch()) {
        std::vector<Then> sequels;
        guard_();
        journal_.begin();
        for (const Work& work : batch) {
            if (Then then = work(journal_)) sequels.push_back(std::move(then));
        }
        journal_.commit();
        loop_.post([sequels = std::move(sequels)] {
            for (const Then& then : sequels) then();
        });
    }
} catch (const std::exception&) {
    loop_.post([failure = std::current_exception()] { std::rethrow_exception(failure); });
}

std::vector<JournalThread::Work> JournalThread::take_batch() {
    std::unique_lock lock(mutex_);
    wakeup_.wait(lock, [&] { return ending_ || !pending_.empty(); });
    return std::exchange(pending_, {});
}

}  // namespace pilot
