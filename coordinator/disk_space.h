#pragma once

#include "common/duration.h"
#include "coordinator/journal/reserve.h"

namespace pilot {

/// Knows whether the disk of the state directory is full, across the restart of the server that
/// follows a failed write.
///
/// On a full disk the coordinator takes no new work, starts no task and stores no output. All else,
/// such as cancelling, forgetting and stopping, is stored in space from the reserve.
class DiskSpace {
public:
    /// Sets the reserve aside. The disk counts as full if it has no room for that.
    explicit DiskSpace(const StateDirectory& directory);

    bool is_full() const { return !trouble_.empty(); }
    /// The cause and the remedy, in words for users.
    const std::string& trouble() const { return trouble_; }

    /// Gives the journal's log space from the reserve, and returns false if that is used up. The
    /// journal must be closed.
    bool note_full(const std::string& cause);
    void note_room();
    /// Deleting jobs may have made room, so the next probe asks for little.
    void note_deletion() { room_needed_ = kLeastRoom; }
    /// Returns a function that checks whether there is room again. That blocks, and any thread may
    /// call it.
    std::function<bool()> probe() const;

    /// Leaves a stopped pilot enough of the reserve to be started for a `forget`.
    void close() const { reserve_.top_up(Reserve::kBytes / 2); }

private:
    static constexpr std::uint64_t kLeastRoom = 2 * kMiB;

    StateDirectory directory_;
    Reserve reserve_;
    std::string trouble_;
    std::uint64_t log_bytes_ = 0;
    std::uint64_t room_needed_ = kLeastRoom;
    Time room_found_at_;
};

}  // namespace pilot
