#include "coordinator/journal/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr std::size_t kMostOpenFiles = 64;

}  // namespace

std::uint64_t OutputFiles::append(JobId job, std::string_view data) try {
    if (unsynced_.size() >= kMostOpenFiles) sync();
    Fd& file = unsynced_[job];
    if (!file) file = open_file(path_of(job), O_WRONLY | O_CREAT);
    const off_t offset = ::lseek(file.get(), 0, SEEK_END);
    created_file_ |= offset == 0;
    write_all(file.get(), data, path_of(job).native());
    return static_cast<std::uint64_t>(offset);
} catch (const Error& error) {
    throw StorageError(error.what(), StorageError::Kind::kUnwritable);
}

std::string OutputFiles::read(JobId job, std::uint64_t offset, std::size_t size) const {
    std::string data(size, '\0');
    const ssize_t count = ::pread(open_file(path_of(job), O_RDONLY).get(), data.data(), size,
                                  static_cast<off_t>(offset));
    if (count < 0) fail_errno("cannot read {}", path_of(job).native());
    if (static_cast<std::size_t>(count) != size)
        fail("{} has been cut short", path_of(job).native());
    return data;
}

void OutputFiles::sync() try {
    for (const auto& [job, file] : std::exchange(unsynced_, {})) {
        if (::fdatasync(file.get()) != 0) fail_errno("cannot write {}", path_of(job).native());
    }
    if (std::exchange(created_file_, false)) ::fsync(open_file(directory_, O_RDONLY).get());
} catch (const Error& error) {
    throw StorageError(error.what(), StorageError::Kind::kUnwritable);
}

void OutputFiles::sweep() {
    for (const JobId job : std::exchange(discarded_, {})) ::unlink(path_of(job).c_str());
}

Journal::Journal(const StateDirectory& directory, Access access)
    : Database(directory.journal(), access), output_files_(directory.output()) {
    prepare_schema(*this, access);
    if (access == Access::kWrite) make_private_directory(directory.output());
}

std::uint64_t Journal::last_sequence() {
    if (!sequence_) {
        stored_sequence_ = sequence_ =
            value<std::uint64_t>(
                "SELECT max(last) FROM (SELECT last FROM counters WHERE first = 0 UNION SELECT seq "
                "FROM sqlite_sequence UNION SELECT max(sequence) FROM events)")
                .value_or(0);
    }
    return *sequence_;
}

void Journal::commit() {
    if (std::exchange(stored_sequence_, sequence_) != sequence_)
        run("INSERT OR REPLACE INTO counters (first, last) VALUES (0, ?)", sequence_);
    output_files_.sync();
    run("COMMIT");
    output_files_.sweep();
}

const Numbering& Journal::numbering(JobId job) {
    if (numbered_job_ != job) {
        const auto [numbers] = row<std::string>("SELECT numbers FROM specs WHERE job = ?", job);
        numbering_ = numbering_of(parse_stored<wire::TaskList>(numbers));
        numbered_job_ = job;
    }
    return numbering_;
}

}  // namespace pilot
