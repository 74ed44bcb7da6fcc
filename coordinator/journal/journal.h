// Everything that a pilot remembers.
//
// The journal's interface is this class, which runs transactions, and the functions that the other
// headers of this folder declare on it. The SQL behind them stays in the folder: the build lets no
// file outside it include internal/, whose schema.cpp describes the tables.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "common/error.h"
#include "common/numbering.h"
#include "common/os/clock.h"
#include "common/state/state_directory.h"
#include "coordinator/journal/storage_error.h"

namespace pilot {

class Database;
class OutputFiles;

/// Identifies a client whose jobs are function calls. The protocol and the tables say `owner`.
using ExecutorId = std::uint64_t;

class Journal {
public:
    enum class Access : std::uint8_t { kRead, kWrite };

    /// Only the directory's owner may write.
    Journal(const StateDirectory& directory, Access access);
    /// Makes a new journal in memory, which has no files, and keeps all output in its rows.
    explicit Journal(const Clock& clock);
    Journal(const Journal&) = delete;
    Journal& operator=(const Journal&) = delete;
    ~Journal();

    void begin();
    /// On return, all that was written since begin() is durable.
    void commit();
    /// Undoes the open transaction, if there is one, as a crash would.
    void roll_back();
    /// Does one request's work within the transaction. If the work throws, it is undone, and the
    /// error is returned. Only a failure that spoils the whole transaction is thrown on.
    std::optional<Error> try_request(const std::function<void()>& work);

    /// On a full disk the journal grows out of the reserve, and reuses its log after each commit.
    void set_disk_full(bool is_full) { is_disk_full_ = is_full; }
    bool is_disk_full() const { return is_disk_full_; }

    /// Whether the files that it has open are still those in the state directory.
    bool is_in_place() const;
    /// Writes deleted files again, from those that it has open. It must then be closed.
    void restore();

    // The rest is for the functions of this folder.

    Database& sql() { return *database_; }
    /// It is null for a journal in memory.
    OutputFiles* output_files() { return output_files_.get(); }
    /// The time with which rows are stamped.
    double unix_time() const { return clock_.unix_time(); }
    /// Makes the next commit shrink the file, if it has become smaller.
    void checkpoint_soon() { wants_checkpoint_ = true; }

    /// The sequence number of the latest change of state.
    std::uint64_t last_sequence();
    /// Takes the next `count` sequence numbers, and returns the last of them.
    std::uint64_t advance_sequence(std::uint64_t count);

    /// This number changes with each change to the blocks, pools, nodes or limits.
    std::uint64_t capacity_version() const { return capacity_version_; }

    /// The result is valid until the next call. It refuses a job that has been forgotten.
    const Numbering& numbering(JobId job);

    /// Where some of the job's lines begin, by their index. LineReader notes them as it reads. The
    /// result is valid until the next call.
    std::map<std::uint64_t, std::uint64_t>& line_offsets(JobId job);

private:
    void watch_capacity();
    void allocate_pages();

    const Clock& clock_ = host_clock();
    StateDirectory directory_;
    std::unique_ptr<Database> database_;
    std::unique_ptr<OutputFiles> output_files_;
    Fd file_;
    Fd log_;
    std::string log_name_;
    off_t page_bytes_ = 0;
    bool is_disk_full_ = false;
    bool wants_checkpoint_ = false;
    std::optional<std::uint64_t> sequence_;
    std::optional<std::uint64_t> stored_sequence_;
    std::uint64_t capacity_version_ = 0;
    JobId numbered_job_ = 0;
    Numbering numbering_;
    std::map<JobId, std::map<std::uint64_t, std::uint64_t>> line_offsets_;
};

}  // namespace pilot
