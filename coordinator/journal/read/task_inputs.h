#pragma once

#include <map>

#include "coordinator/journal/internal/successes.h"
#include "coordinator/journal/read/line_reader.h"
#include "proto/client.pb.h"

namespace pilot {

/// Adds to the rows of one job's tasks what each task was given.
class TaskInputs {
public:
    TaskInputs(Journal& journal, JobId job) : journal_(journal) { move_to(job); }

    /// Goes on with another job. Its spec is parsed much quicker into the message of the last.
    void move_to(JobId job);

    JobId job() const { return job_; }
    const wire::JobSpec& spec() const { return spec_; }

    /// Whether a stream of the tasks goes to a file.
    bool writes_files() const {
        return !spec_.stdout_path().empty() || !spec_.stderr_path().empty();
    }

    /// Sets the row's line or its parameters.
    void add_input(Position position, wire::TaskRow& row);
    void add_command(Position position, wire::TaskRow& row);

    /// Notes in the cursor where the line of its task begins. That spares the next page a search
    /// where each page opens the journal anew.
    void pause(wire::Cursor& cursor);
    void resume(const wire::Cursor& cursor);

private:
    std::string_view line_at(Position position);
    /// Returns the job's directory, or what took its place at the site of the attempt.
    Path directory_of(Position position, std::uint32_t attempt);

    Journal& journal_;
    JobId job_ = 0;
    wire::JobSpec spec_;
    std::uint64_t tasks_per_line_ = 1;
    std::optional<LineReader> lines_;
    SuccessFinder successes_{journal_};
    std::map<BlockId, wire::RemoteInstall> sites_;
};

}  // namespace pilot
