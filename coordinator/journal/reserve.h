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

    /// Makes it so large, and returns whether the disk had room for that.
    bool resize(std::uint64_t bytes = kBytes) const;
    /// Takes what is free, until it is so large.
    void top_up(std::uint64_t bytes = kBytes) const;
    /// Makes it whole, if the disk has `room` besides.
    bool refill(std::uint64_t room) const;
    /// Returns false if nothing was left.
    bool release(std::uint64_t bytes) const;
    /// Releases space for as long as `write` throws for want of it.
    void spend_on(const std::function<void()>& write) const;

private:
    std::uint64_t size() const;

    Path file_;
};

}  // namespace pilot
