#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "common/error.h"
#include "common/size.h"

namespace pilot {

using Path = std::filesystem::path;

/// Owns a file descriptor.
class Fd {
public:
    Fd() = default;
    explicit Fd(int descriptor) : descriptor_(descriptor) {}
    Fd(Fd&& other) noexcept : descriptor_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        reset(other.release());
        return *this;
    }
    Fd(const Fd&) = delete;
    Fd& operator=(const Fd&) = delete;
    ~Fd() { reset(); }

    int get() const { return descriptor_; }
    explicit operator bool() const { return descriptor_ >= 0; }
    int release() { return std::exchange(descriptor_, -1); }
    void reset(int descriptor = -1);

private:
    int descriptor_ = -1;
};

/// Whether this errno means a full disk, a quota, or a limit on the size of a file.
inline bool is_out_of_space(int code) { return code == ENOSPC || code == EDQUOT || code == EFBIG; }

class WriteError : public Error {
public:
    WriteError(std::string_view name, int code)
        : Error(fmt::format("cannot write {}: {}", name, describe_errno(code))), code_(code) {}
    bool is_broken_pipe() const { return code_ == EPIPE; }
    bool is_full_disk() const { return is_out_of_space(code_); }

private:
    int code_;
};

// Every descriptor made here is closed on exec, and every failure is an Error that names the file.

struct Pipe {
    Fd read;
    Fd write;
};

Pipe make_pipe();
/// Makes a file in memory. Its name is only for messages.
Fd make_memory_file(const char* name);
std::pair<Fd, Fd> make_socket_pair();
Fd open_file(const Path& path, int flags, unsigned mode = 0600);

/// Reads to the end; more than `limit` bytes is an error.
std::string read_all(int descriptor, std::string_view name, std::uint64_t limit);
std::string read_file(const Path& path, std::uint64_t limit = 64 * kMiB);
/// Returns the last `bytes` of a regular file, or nothing if there is no such file.
std::string read_tail(const Path& path, std::size_t bytes);
void write_all(int descriptor, std::string_view data, std::string_view name);

/// Replaces a file that only its owner can read. Readers see the old content or the new.
void write_private_file(const Path& path, std::string_view content);
/// Does the same for JSON. On a full disk it overwrites the file in place, which works if the text
/// has not grown.
void write_private_json(const Path& path, const std::string& json);
/// Sets disk space aside for a file to grow into, without changing its size. Returns 0 or errno.
int preallocate(const Path& path, std::uint64_t bytes);
/// Ignores a failure, since there is nowhere else to report it.
void write_to_stderr(std::string_view text);

/// Removes as much as it can, also where a task has made folders read-only.
void remove_tree(const Path& path);
/// Creates what is missing of `path`; only its owner can enter the last directory.
void make_private_directory(const Path& path);

}  // namespace pilot
