#include "coordinator/journal/reserve.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace pilot {

int Reserve::resize(std::uint64_t bytes) const {
    const std::uint64_t before = size();
    const Fd file(::open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (!file) return errno;
    const int code = bytes <= before ? 0
                                     : ::posix_fallocate(file.get(), static_cast<off_t>(before),
                                                         static_cast<off_t>(bytes - before));
    if (::ftruncate(file.get(), static_cast<off_t>(code == 0 ? bytes : before)) != 0) return errno;
    return code;
}

void Reserve::top_up(std::uint64_t bytes) const {
    for (bool has_room = true; has_room && size() != bytes;)
        has_room = resize(std::min(bytes, size() + (64 * kKiB))) == 0;
}

bool Reserve::refill(std::uint64_t room) const {
    return resize(kBytes + room) == 0 && resize(kBytes) == 0;
}

bool Reserve::release(std::uint64_t bytes) const {
    const std::uint64_t before = size();
    return before > 0 && resize(before - std::min(before, bytes)) == 0;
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
