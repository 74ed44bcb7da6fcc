#pragma once

#include <sys/mman.h>

#include <atomic>
#include <new>

#include "common/duration.h"
#include "common/error.h"

namespace pilot {

/// Until when the node may run its tasks. It lies in memory that forked children share, so the
/// workers keep to it even if the agent hangs.
class Lease {
public:
    Lease() {
        void* const page = ::mmap(nullptr, sizeof *end_, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) fail_errno("cannot share memory with the workers");
        end_ = new (page) std::atomic<Time>(kNever);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { ::munmap(end_, sizeof *end_); }

    Time end() const { return end_->load(); }
    void renew_until(Time end) { end_->store(end); }

private:
    static_assert(std::atomic<Time>::is_always_lock_free);
    std::atomic<Time>* end_;
};

}  // namespace pilot
