#include "common/os/file.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "common/error.h"
#include "common/os/system.h"

namespace pilot {

void Fd::reset(int descriptor) {
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = descriptor;
}

Fd make_memory_file(const char* name) {
    // glibc has had the function only since 2.27.
    Fd file(static_cast<int>(::syscall(SYS_memfd_create, name, MFD_CLOEXEC)));
    if (!file) fail_errno("cannot keep {} in memory", name);
    return file;
}

Pipe make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    return {.read = Fd(ends[0]), .write = Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        fail_errno("cannot make a socket pair");
    }
    return {Fd(ends[0]), Fd(ends[1])};
}

Fd open_file(const Path& path, int flags, unsigned mode) {
    Fd file(::open(path.c_str(), flags | O_CLOEXEC, mode));
    if (!file && (flags & O_ACCMODE) != O_RDONLY) throw WriteError(path.native(), errno);
    if (!file) fail_errno("cannot read {}", path.native());
    return file;
}

std::string read_all(int descriptor, std::string_view name, std::uint64_t limit) {
    std::string content;
    std::array<char, 16 * kKiB> buffer;
    while (const ssize_t count = ::read(descriptor, buffer.data(), buffer.size())) {
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) fail_errno("cannot read {}", name);
        content.append(buffer.data(), static_cast<std::size_t>(count));
        if (content.size() > limit)
            fail("{} is larger than the limit of {}", name, format_size(limit));
    }
    return content;
}

std::string read_file(const Path& path, std::uint64_t limit) {
    return read_all(open_file(path, O_RDONLY).get(), path.native(), limit);
}

std::string read_tail(const Path& path, std::size_t bytes) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    std::string tail(bytes, '\0');
    const off_t start = std::max<off_t>(0, status.st_size - static_cast<off_t>(bytes));
    const ssize_t count = ::pread(file.get(), tail.data(), bytes, start);
    tail.resize(static_cast<std::size_t>(std::max<ssize_t>(0, count)));
    return tail;
}

void write_all(int descriptor, std::string_view data, std::string_view name) {
    while (!data.empty()) {
        const ssize_t count = ::write(descriptor, data.data(), data.size());
        if (count < 0 && errno == EINTR) continue;
        if (count < 0 &&
            errno == EAGAIN) {  // whoever shares the descriptor has made it non-blocking
            pollfd ready{.fd = descriptor, .events = POLLOUT};
            ::poll(&ready, 1, -1);
            continue;
        }
        if (count < 0) throw WriteError(name, errno);
        data.remove_prefix(static_cast<std::size_t>(count));
    }
}

void write_private_file(const Path& path, std::string_view content) {
    const Path draft = fmt::format("{}.{}", path.native(), random_token());
    try {
        const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
        write_all(file.get(), content, path.native());
        if (::fdatasync(file.get()) != 0 || ::rename(draft.c_str(), path.c_str()) != 0) {
            throw WriteError(path.native(), errno);
        }
    } catch (const Error&) {
        ::unlink(draft.c_str());
        throw;
    }
}

void write_private_json(const Path& path, const std::string& json) try {
    write_private_file(path, json);
} catch (const WriteError& error) {
    if (!error.is_full_disk() || !std::filesystem::exists(path)) throw;
    write_all(open_file(path, O_WRONLY).get(),
              fmt::format("{:{}}", json, std::filesystem::file_size(path)), path.native());
}

int preallocate(const Path& path, std::uint64_t bytes) {
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    return file && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes)) == 0
               ? 0
               : errno;
}

void write_to_stderr(std::string_view text) {
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

void remove_tree(const Path& path) {
    namespace fs = std::filesystem;
    std::error_code error;
    fs::remove_all(path, error);
    if (!error) return;
    for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
        if (fs::is_directory(entry->symlink_status(error)))
            fs::permissions(*entry, fs::perms::owner_all, error);
    }
    fs::remove_all(path, error);
}

void make_private_directory(const Path& path) {
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (error) fail("cannot create the directory {}: {}", path.native(), error.message());
    if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
        fail_errno("cannot create the directory {}", path.native());
    }
    if (!std::filesystem::is_directory(path, error)) fail("{} is not a directory", path.native());
}

}  // namespace pilot
