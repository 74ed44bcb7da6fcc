#pragma once

#include <functional>

#include "common/state/state_directory.h"

namespace pilot {

/// A file that only takes up space, and gives it back bit by bit when the disk is full. That lets a
/// coordinator start, cancel, forget and stop many times, even if others take all that is free.
class Reserve {
public:
    static constexpr std::uint64_t kBytes = 2 * kMiB;

    explicit Reserve(const StateDirectory& directory) : file_(directory.reserve()) {}

    /// Sets the file's size, and returns 0 or the errno.
    int resize(std::uint64_t bytes = kBytes) const;
    /// Grows the file towards this size, as far as the disk has room.
    void top_up(std::uint64_t bytes = kBytes) const;
    /// Restores the full size, if the disk has `room` bytes besides. Returns whether it had.
    bool refill(std::uint64_t room) const;
    /// Gives up to this much back to the disk. Returns false if nothing was left.
    bool release(std::uint64_t bytes) const;
    /// Calls `write`, and gives space back and tries again for as long as that finds the disk full.
    void spend_on(const std::function<void()>& write) const;

private:
    std::uint64_t size() const;

    Path file_;
};

}  // namespace pilot
