// Everything that a pilot remembers. The tables are described in schema.cpp; the other files of
// this folder are the operations on them.
#pragma once

#include <map>

#include "common/numbering.h"
#include "coordinator/journal/database.h"
#include "coordinator/state_directory.h"

namespace pilot {

/// Creates the tables of a new journal, and refuses one whose format it does not know.
void prepare_schema(Database& database, Database::Access access);

/// Large pieces of output, in one file for each job.
class OutputFiles {
public:
    explicit OutputFiles(Path directory) : directory_(std::move(directory)) {}

    /// Returns where the data begins.
    std::uint64_t append(JobId job, std::string_view data);
    std::string read(JobId job, std::uint64_t offset, std::size_t size) const;
    /// Makes all that was appended durable.
    void sync();
    /// The file goes at the next sweep(), which is for when nothing refers to it any more.
    void discard(JobId job) { discarded_.push_back(job); }
    void sweep();

private:
    Path path_of(JobId job) const { return directory_ / std::to_string(job); }

    Path directory_;
    std::map<JobId, Fd> unsynced_;
    bool created_file_ = false;
    std::vector<JobId> discarded_;
};

class Journal : public Database {
public:
    Journal(const StateDirectory& directory, Access access);

    void begin() { run("BEGIN"); }
    /// On return, all that was written since begin() is on disk.
    void commit();

    /// Of the latest change of state.
    std::uint64_t last_sequence();
    /// Takes so many numbers, and returns the last.
    std::uint64_t advance_sequence(std::uint64_t count) {
        return *(sequence_ = last_sequence() + count);
    }

    OutputFiles& output_files() { return output_files_; }
    /// Valid until the next call.
    const Numbering& numbering(JobId job);

private:
    OutputFiles output_files_;
    std::optional<std::uint64_t> sequence_;
    std::optional<std::uint64_t> stored_sequence_;
    JobId numbered_job_ = 0;
    Numbering numbering_;
};

template <typename Message>
Message parse_stored(const std::string& bytes) {
    Message message;
    if (!message.ParseFromString(bytes))
        throw StorageError("the journal holds a damaged " + std::string(message.GetTypeName()));
    return message;
}

}  // namespace pilot
