#include "coordinator/disk_space.h"

#include <sys/resource.h>

#include <algorithm>

#include "common/os/system.h"

namespace pilot {
namespace {

/// Each write that finds the disk full gives the journal's log this much more space.
constexpr std::uint64_t kLogStep = 512 * kKiB;
/// If the disk fills again this soon, the next probe asks for twice as much room.
constexpr Duration kRelapseTime = 10s;
constexpr std::uint64_t kMaxRoomNeeded = 32 * kMiB;

/// Whether `ulimit -f` lets the journal grow by so much, and has stopped no file of output.
bool may_files_grow(const StateDirectory& directory, std::uint64_t bytes) {
    namespace fs = std::filesystem;
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    std::error_code error;
    const auto may_grow = [&](const Path& file, std::uint64_t more = 1) {
        return fs::file_size(file, error) + more <= limit.rlim_cur || error;
    };
    return may_grow(directory.journal(), bytes) &&
           std::ranges::all_of(fs::directory_iterator(directory.output(), error), may_grow);
}

}  // namespace

DiskSpace::DiskSpace(const StateDirectory& directory) : directory_(directory), reserve_(directory) {
    if (const int code = reserve_.resize())
        note_full(
            fmt::format("cannot write to {}: {}", directory.root.native(), describe_errno(code)));
}

bool DiskSpace::note_full(const std::string& cause) {
    if (!is_full())
        room_needed_ = current_time() - room_found_at_ < kRelapseTime
                           ? std::min(2 * room_needed_, kMaxRoomNeeded)
                           : kLeastRoom;
    trouble_ = fmt::format(
        "{}. Work goes on once there is room; `pilot cancel` and `pilot forget` make some", cause);
    log_bytes_ += kLogStep;
    reserve_.top_up();
    if (log_bytes_ > Reserve::kBytes) return false;
    // Where a file system cannot set space aside, the log takes it as it grows.
    const Path log = directory_.journal_log();
    const bool has_room = preallocate(log, log_bytes_) == 0;
    if (!has_room && reserve_.release(log_bytes_)) preallocate(log, log_bytes_);
    return true;
}

void DiskSpace::note_room() {
    trouble_.clear();
    log_bytes_ = 0;
    room_found_at_ = current_time();
}

std::function<bool()> DiskSpace::probe() const {
    return [directory = directory_, reserve = reserve_, room = room_needed_] {
        return may_files_grow(directory, room) && reserve.refill(room);
    };
}

}  // namespace pilot
