#include "cli/output/output_objects.h"

#include <algorithm>

#include "cli/output/json_rows.h"
#include "cli/output/json_writer.h"
#include "cli/output/line_keeper.h"
#include "cli/output/terminal.h"
#include "client/selector.h"
#include "common/size.h"

namespace pilot {
namespace {

constexpr std::size_t kJsonBytesHeld = 256 * kKiB;

TaskId place_of(const wire::Cursor& cursor) { return {cursor.job(), cursor.position()}; }

/// Hands out the pieces of output task by task, and asks for a page when it needs one.
class PieceReader {
public:
    /// It reads for the tasks from `start` up to `stop`, or without an end if that is missing.
    PieceReader(PilotClient& pilot, wire::Request request, TaskId start, std::optional<TaskId> stop)
        : pilot_(pilot), request_(std::move(request)), stop_(stop) {
        page_.mutable_next()->set_job(start.job);
        page_.mutable_next()->set_position(start.position);
    }

    /// Returns null once the task has no more. The piece is valid until the next call.
    const wire::OutputPiece* next_of(const wire::TaskRow& task) {
        while (true) {
            if (index_ == page_.output_size()) {
                if (!page_.has_next() || (stop_ && place_of(page_.next()) >= *stop_))
                    return nullptr;
                *request_.mutable_cursor() = page_.next();
                page_ = ask();
                index_ = 0;
                continue;
            }
            const wire::OutputPiece& piece = page_.output(index_);
            const auto order =
                std::pair(piece.job(), piece.task()) <=> std::pair(task.job(), task.task());
            if (std::is_gt(order)) return nullptr;
            ++index_;
            if (std::is_eq(order)) return &piece;
        }
    }

private:
    wire::Reply ask() {
        try {
            return pilot_.ask(request_);
        } catch (const Error& error) {
            if (error.code() != ReasonCode::kNoJob) throw;
            fail(error.code(), "a job has been forgotten while its output was being read");
        }
    }

    PilotClient& pilot_;
    wire::Request request_;
    std::optional<TaskId> stop_;
    wire::Reply page_;
    int index_ = 0;
};

/// Returns how much of the text is left without its last character, which may be cut short.
std::size_t whole_characters_in(std::string_view text) {
    constexpr std::size_t kLongestCharacter = 4;
    for (std::size_t back = 1; back <= std::min(text.size(), kLongestCharacter); ++back) {
        if ((static_cast<unsigned char>(text[text.size() - back]) & 0xC0U) != 0x80U)
            return text.size() - back;
    }
    return text.size();
}

/// Writes one stream of a task as a string. A long one is printed as it comes.
class StreamSpeller {
public:
    StreamSpeller(JsonWriter& page, std::string_view key) : page_(page), key_(key) {}

    void add(const wire::OutputPiece& piece) {
        lines_.append(piece, text_);
        if (text_.size() < kJsonBytesHeld) return;
        if (!std::exchange(is_open_, true)) page_.open_string(key_);
        const std::size_t size = whole_characters_in(text_);
        page_.append_to_string(std::string_view(text_).substr(0, size));
        print(page_.take());
        text_.erase(0, size);
    }

    void finish() {
        if (!is_open_) return page_.emplace(key_, std::move(text_));
        page_.append_to_string(text_);
        page_.close_string();
    }

private:
    JsonWriter& page_;
    std::string_view key_;
    LineKeeper lines_;
    std::string text_;
    bool is_open_ = false;
};

/// Writes the objects of one page of tasks.
///
/// Both streams of a task come mixed. Its stdout is written at once, and its stderr is held until
/// that is over. A stderr that is too long to hold is read a second time.
class ObjectWriter {
public:
    ObjectWriter(PilotClient& pilot, const wire::Request& request, TaskId start,
                 std::optional<TaskId> stop)
        : pilot_(pilot), request_(request), pieces_(pilot, request, start, stop) {}

    void add(const wire::TaskRow& task) {
        const wire::TaskRow::Command& command = task.command();
        page_.open_object();
        page_.emplace("job", task.job());
        page_.emplace("task", task.task());
        page_.emplace("state", name_of(task.state()));
        add_input(task, page_);
        page_.emplace("stdout_path", text_or_null(command.stdout_path()));
        page_.emplace("stderr_path", text_or_null(command.stderr_path()));
        const bool holds_stderr = write_stdout(task);
        write_stderr(task, holds_stderr);
        page_.close_object();
        if (page_.size() >= kJsonBytesHeld) flush();
    }

    void flush() { print(page_.take()); }

private:
    /// Returns whether all of the task's stderr is held.
    bool write_stdout(const wire::TaskRow& task) {
        const bool is_stored = task.command().stdout_path().empty();
        StreamSpeller out(page_, "stdout");
        std::size_t stderr_bytes = 0;
        held_.clear();
        while (const wire::OutputPiece* const piece = pieces_.next_of(task)) {
            if (piece->stream() == wire::STDERR) {
                stderr_bytes += sizeof *piece + piece->data().size();
                if (stderr_bytes <= kJsonBytesHeld) held_.push_back(*piece);
            } else if (is_stored) {
                out.add(*piece);
            }
        }
        is_stored ? out.finish() : page_.emplace("stdout", nullptr);
        return stderr_bytes <= kJsonBytesHeld;
    }

    void write_stderr(const wire::TaskRow& task, bool is_held) {
        if (!task.command().stderr_path().empty()) return page_.emplace("stderr", nullptr);
        StreamSpeller err(page_, "stderr");
        if (is_held) {
            for (const wire::OutputPiece& piece : held_) err.add(piece);
        } else {
            wire::Request request = request_;
            request.clear_selectors();
            *request.add_selectors() = select_task(task.job(), task.task());
            request.mutable_output()->clear_streams();
            request.mutable_output()->add_streams(wire::STDERR);
            PieceReader again(pilot_, request, {}, std::nullopt);
            while (const wire::OutputPiece* const piece = again.next_of(task)) err.add(*piece);
        }
        err.finish();
    }

    PilotClient& pilot_;
    const wire::Request& request_;
    PieceReader pieces_;
    std::vector<wire::OutputPiece> held_;
    JsonWriter page_;
};

/// Gives each job of the page a selector of its own. Reading then fails if one has been forgotten,
/// whose tasks would otherwise seem to have written nothing.
void name_each_job(const wire::Request& listing, const wire::Reply& page, wire::Request& reading) {
    *reading.mutable_selectors() = listing.selectors();
    JobId job = 0;
    const auto names_job = [&](const wire::Selector& selector) {
        return selector.first() == job && (selector.kind() == wire::Selector::TASK ||
                                           selector.kind() == wire::Selector::TASKS);
    };
    for (const wire::TaskRow& task : page.tasks()) {
        if (std::exchange(job, task.job()) != task.job() &&
            std::ranges::none_of(listing.selectors(), names_job))
            *reading.add_selectors() = select_job(job);
    }
}

}  // namespace

// Output is read after the page of tasks that it belongs to, so that of a task that has ended is
// complete.
void print_output_objects(PilotClient& pilot, const wire::Request& request) {
    wire::Request listing = request;
    listing.mutable_tasks()->set_with_paths(true);
    wire::Request reading = request;
    reading.mutable_output()->clear_streams();
    reading.mutable_output()->add_streams(wire::STDOUT);
    reading.mutable_output()->add_streams(wire::STDERR);
    while (true) {
        const wire::Reply reply = pilot.ask(listing);
        name_each_job(listing, reply, reading);
        ObjectWriter objects(
            pilot, reading, place_of(listing.cursor()),
            reply.has_next() ? std::optional(place_of(reply.next())) : std::nullopt);
        for (const wire::TaskRow& task : reply.tasks()) objects.add(task);
        objects.flush();
        if (!reply.has_next()) return;
        *listing.mutable_cursor() = reply.next();
    }
}

}  // namespace pilot
