#include "coordinator/journal/repair/write_ahead_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace pilot {
namespace {

constexpr std::size_t kHeaderBytes = 32;
constexpr std::size_t kFrameHeaderBytes = 24;
constexpr std::uint32_t kMagic = 0x377f0682;  // plus 1 if checksums are big-endian

using FrameSum = std::array<std::uint32_t, 2>;

std::uint32_t word_at(std::string_view bytes, std::size_t offset, bool is_big_endian = true) {
    std::uint32_t word = 0;
    for (std::size_t index = 0; index < 4; ++index)
        word = (word << 8U) |
               static_cast<unsigned char>(bytes[offset + (is_big_endian ? index : 3 - index)]);
    return word;
}

FrameSum add_up(FrameSum sum, std::string_view bytes, bool is_big_endian) {
    for (std::size_t offset = 0; offset < bytes.size(); offset += 8) {
        sum[0] += word_at(bytes, offset, is_big_endian) + sum[1];
        sum[1] += word_at(bytes, offset + 4, is_big_endian) + sum[0];
    }
    return sum;
}

std::string read_at(const Fd& file, std::uint64_t offset, std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(static_cast<std::size_t>(
        std::max<ssize_t>(::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)), 0)));
    return bytes;
}

struct Frame {
    std::uint64_t offset;
    std::uint32_t page;
    bool is_commit;
    bool is_good;
};

struct Log {
    explicit Log(const Path& path) : file(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
        const std::string header = read_at(file, 0, kHeaderBytes);
        if (header.size() < kHeaderBytes) return;
        page_size = word_at(header, 8);
        has_bad_header = (word_at(header, 0) & ~1U) != kMagic || page_size < 512 ||
                         page_size > 64 * kKiB || page_size % 8 != 0;
        if (has_bad_header) return;
        const bool is_big_endian = word_at(header, 0) != kMagic;
        FrameSum previous{word_at(header, 24), word_at(header, 28)};
        for (std::uint64_t offset = kHeaderBytes;; offset += kFrameHeaderBytes + page_size) {
            const std::string frame = read_at(file, offset, kFrameHeaderBytes + page_size);
            if (frame.size() < kFrameHeaderBytes + page_size) return;
            const FrameSum expected = add_up(add_up(previous, frame.substr(0, 8), is_big_endian),
                                             frame.substr(kFrameHeaderBytes), is_big_endian);
            previous = {word_at(frame, 16), word_at(frame, 20)};
            // Frames of the log's earlier uses have other salts.
            frames.push_back({offset, word_at(frame, 0), word_at(frame, 4) != 0,
                              expected == previous && frame.substr(8, 8) == header.substr(16, 8)});
        }
    }

    Fd file;
    std::size_t page_size = 0;
    bool has_bad_header = false;
    std::vector<Frame> frames;
};

bool is_good_commit(const Frame& frame) { return frame.is_good && frame.is_commit; }

}  // namespace

std::optional<std::uint64_t> find_hole_in_log(const Path& log) {
    const Log read(log);
    if (read.has_bad_header) return 0;
    // A commit is synced before the next begins, so only the last can be torn.
    const auto bad = std::ranges::find(read.frames, false, &Frame::is_good);
    return std::count_if(bad, read.frames.end(), is_good_commit) > 1 ? std::optional(bad->offset)
                                                                     : std::nullopt;
}

void replay_log(const Path& log, const Path& database) {
    Log read(log);
    while (!read.frames.empty() && !is_good_commit(read.frames.back())) read.frames.pop_back();
    const Fd file = open_file(database, O_WRONLY | O_CREAT);
    for (const Frame& frame : read.frames) {
        if (!frame.is_good || frame.page == 0) continue;
        ::lseek(file.get(), static_cast<off_t>((frame.page - 1) * read.page_size), SEEK_SET);
        write_all(file.get(), read_at(read.file, frame.offset + kFrameHeaderBytes, read.page_size),
                  database.native());
    }
}

}  // namespace pilot
