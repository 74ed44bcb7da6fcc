#include "coordinator/journal/reserve.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace pilot {

bool Reserve::resize(std::uint64_t bytes) const {
    const std::uint64_t before = size();
    const Fd file(::open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const bool has_room =
        bytes <= before || ::posix_fallocate(file.get(), static_cast<off_t>(before),
                                             static_cast<off_t>(bytes - before)) == 0;
    return ::ftruncate(file.get(), static_cast<off_t>(has_room ? bytes : before)) == 0 && has_room;
}

void Reserve::top_up(std::uint64_t bytes) const {
    for (bool has_room = true; has_room && size() != bytes;)
        has_room = resize(std::min(bytes, size() + (64 * kKiB)));
}

bool Reserve::refill(std::uint64_t room) const { return resize(kBytes + room) && resize(kBytes); }

bool Reserve::release(std::uint64_t bytes) const {
    const std::uint64_t before = size();
    return before > 0 && resize(before - std::min(before, bytes));
}

void Reserve::spend_on(const std::function<void()>& write) const {
    while (true) {
        try {
            return write();
        } catch (const WriteError& error) {
            if (!error.is_full_disk() || !release(16 * kKiB)) throw;
        }
    }
}

std::uint64_t Reserve::size() const {
    std::error_code is_missing;
    const std::uint64_t bytes = std::filesystem::file_size(file_, is_missing);
    return is_missing ? 0 : bytes;
}

}  // namespace pilot
