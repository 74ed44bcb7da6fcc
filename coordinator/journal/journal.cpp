#include "coordinator/journal/journal.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"
#include "coordinator/journal/internal/counters.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/output_files.h"
#include "coordinator/journal/internal/schema.h"
#include "coordinator/journal/reserve.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

struct stat status_of(const Fd& file) {
    struct stat status{};
    ::fstat(file.get(), &status);
    return status;
}

bool is_at(const Fd& file, const Path& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && status.st_ino == status_of(file).st_ino;
}

std::string name_of(const Fd& file) {
    std::error_code unknown;
    return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), unknown);
}

}  // namespace

Journal::Journal(const StateDirectory& directory, Access access) try
    : directory_(directory), output_files_(std::make_unique<OutputFiles>(directory.output())) {
    const auto mode = access == Access::kWrite ? Database::Access::kWrite : Database::Access::kRead;
    database_ = std::make_unique<Database>(directory.journal(), mode);
    prepare_schema(*database_, mode);
    if (access != Access::kWrite) return;
    watch_capacity();
    make_private_directory(directory.output());
    page_bytes_ = database_->value<off_t>("PRAGMA page_size").value();
    file_ = open_file(directory.journal(), O_RDWR);
    log_ = open_file(directory.journal_log(), O_RDWR);
    log_name_ = name_of(log_);
} catch (const Error& error) {
    throw StorageError(error.what(), StorageError::Kind::kUnwritable);
}

Journal::Journal(const Clock& clock)
    : clock_(clock), database_(std::make_unique<Database>(":memory:", Database::Access::kWrite)) {
    prepare_schema(*database_, Database::Access::kWrite);
    watch_capacity();
}

void Journal::watch_capacity() {
    database_->on_change([this](std::string_view table) {
        if (table == "blocks" || table == "pools" || table == "nodes" || table == "limits")
            ++capacity_version_;
    });
}

Journal::~Journal() = default;

void Journal::begin() { database_->run("BEGIN"); }

void Journal::roll_back() {
    if (database_->is_in_transaction()) database_->run("ROLLBACK");
    sequence_.reset();
    stored_sequence_.reset();
    numbered_job_ = 0;
    line_offsets_.clear();
}

std::uint64_t Journal::last_sequence() {
    if (!sequence_) {
        // The counter is missing only in format 1 or after damage, and then nothing is packed.
        const auto in_rows = database_->value<std::uint64_t>(
            R"sql(SELECT max(seq)
                  FROM (
                      SELECT seq FROM sqlite_sequence
                      UNION SELECT max(sequence) FROM events))sql");
        sequence_ = std::max(read_counter(*database_, Counter::kSequence), in_rows.value_or(0));
        stored_sequence_ = sequence_;
    }
    return *sequence_;
}

std::uint64_t Journal::advance_sequence(std::uint64_t count) {
    sequence_ = last_sequence() + count;
    return *sequence_;
}

void Journal::commit() {
    if (sequence_ != stored_sequence_) set_counter(*database_, Counter::kSequence, last_sequence());
    stored_sequence_ = sequence_;
    if (!output_files_) return database_->run("COMMIT");  // It is in memory.

    const bool has_written = database_->is_writing();
    if (has_written) allocate_pages();
    output_files_->sync();
    database_->run("COMMIT");
    output_files_->sweep();
    if (has_written && (is_disk_full_ || wants_checkpoint_)) {
        wants_checkpoint_ = false;
        database_->run_script("PRAGMA wal_checkpoint");
    }
}

// If the log held pages that the file has no room for, it could never be emptied. Then nothing
// more could be written, not even a deletion.
void Journal::allocate_pages() {
    const off_t needed = database_->value<off_t>("PRAGMA page_count").value() * page_bytes_;
    const off_t size = status_of(file_).st_size;
    if (needed <= size) return;
    const auto allocate = [&] {
        if (const int code = ::posix_fallocate(file_.get(), size, needed - size); code != 0)
            throw WriteError(directory_.journal().native(), code);
    };
    try {
        if (is_disk_full_) return Reserve(directory_).spend_on(allocate);
        allocate();
    } catch (const WriteError& error) {
        throw StorageError(error);
    }
}

std::optional<Error> Journal::try_request(const std::function<void()>& work) {
    const bool was_writing = database_->is_writing();
    database_->run("SAVEPOINT request");
    try {
        work();
        database_->run("RELEASE request");
        return std::nullopt;
    } catch (const std::exception& error) {
        const auto* const failure = dynamic_cast<const StorageError*>(&error);
        // After some errors SQLite has rolled the whole transaction back.
        if ((failure != nullptr && failure->kind() == StorageError::Kind::kFull) ||
            (was_writing && !database_->is_in_transaction()))
            throw;
        numbered_job_ = 0;
        if (database_->is_in_transaction())
            database_->run_script("ROLLBACK TO request; RELEASE request");
        if (failure == nullptr) return as_error(error);
        spdlog::error("a request has failed: {}", printable(error.what()));
        // SQLite writes nothing more in a transaction that has met damage, so a new one begins.
        if (database_->is_in_transaction()) commit();
        begin();
        return as_error(error);
    }
}

bool Journal::is_in_place() const {
    // Since Linux 6.13, a stat() of the log makes its next write change the inode, which the commit
    // must then sync too. The kernel's name for an open file also shows that it has been replaced.
    return is_at(file_, directory_.journal()) && name_of(log_) == log_name_ &&
           ::access(directory_.journal_log().c_str(), F_OK) == 0;
}

void Journal::restore() {
    namespace fs = std::filesystem;
    if (fs::exists(directory_.journal()) && !is_at(file_, directory_.journal()))
        throw StorageError(
            fmt::format("{} has been replaced by another file", directory_.journal().native()));
    const Path copy = directory_.journal().native() + ".restored";
    try {
        fs::remove(copy);
        database_->copy_to(copy);
    } catch (const StorageError& error) {
        throw StorageError(fmt::format("{} has been deleted, and cannot be written again: {}",
                                       directory_.journal().native(), error.what()));
    }
    fs::rename(copy, directory_.journal());
    fs::remove(directory_.journal_log());
}

std::map<std::uint64_t, std::uint64_t>& Journal::line_offsets(JobId job) {
    constexpr std::size_t kJobsRemembered = 64;
    if (line_offsets_.size() >= kJobsRemembered && !line_offsets_.contains(job))
        line_offsets_.erase(line_offsets_.begin());
    return line_offsets_[job];
}

const Numbering& Journal::numbering(JobId job) {
    if (numbered_job_ != job) {
        const auto numbers =
            database_->value<std::string>("SELECT numbers FROM specs WHERE job = ?", job);
        if (!numbers) fail(ReasonCode::kNoJob, "job {} has been forgotten", job);
        numbering_ = numbering_of(parse_stored<wire::TaskList>(*numbers));
        numbered_job_ = job;
    }
    return numbering_;
}

}  // namespace pilot
