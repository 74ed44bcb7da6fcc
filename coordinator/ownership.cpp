#include "coordinator/ownership.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <nlohmann/json.hpp>
#include <set>

#include "common/process_tree.h"
#include "common/system.h"
#include "common/text.h"

namespace pilot {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessMark, pid, start_ticks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Owner, host, boot, process, keeper, released)

namespace {

namespace fs = std::filesystem;

constexpr Duration kBeatInterval = 1s;

std::set<std::uint64_t> generations(const StateDirectory& directory) {
    std::set<std::uint64_t> numbers;
    std::error_code error;
    for (const auto& entry : fs::directory_iterator(directory.owners(), error)) {
        if (const auto number = parse_number<std::uint64_t>(entry.path().filename().native()))
            numbers.insert(*number);
    }
    if (error && error != std::errc::no_such_file_or_directory)
        fail("cannot read {}: {}", directory.root.native(), error.message());
    return numbers;
}

std::uint64_t latest_generation(const StateDirectory& directory) {
    const auto numbers = generations(directory);
    return numbers.empty() ? 0 : *numbers.rbegin();
}

Path record_of(const StateDirectory& directory, std::uint64_t generation) {
    return directory.owners() / std::to_string(generation);
}

Path pulse_of(const StateDirectory& directory) { return directory.owners() / "pulse"; }

/// There from a takeover until the journal has been copied.
Path takeover_mark(const StateDirectory& directory) { return directory.owners() / "takeover"; }

Owner read_owner(const Path& record) try {
    return nlohmann::json::parse(read_file(record)).get<Owner>();
} catch (const nlohmann::json::exception& error) {
    fail("{} is damaged ({}); if no coordinator runs, delete it", record.native(), error.what());
}

/// NFS can report a failure for a link that it has made, so the count of links decides.
bool try_link(const Path& draft, const Path& record) {
    const int code = ::link(draft.c_str(), record.c_str()) == 0 ? 0 : errno;
    const bool is_linked = code == 0 || fs::hard_link_count(draft) == 2;
    fs::remove(draft);
    if (!is_linked && code != EEXIST) {
        fail("cannot create {}: {}; use --dir to name a directory on another file system",
             record.native(), describe_errno(code));
    }
    return is_linked;
}

/// A predecessor that was only frozen may finish a write when it thaws. Its descriptors then lead
/// to files that are no longer the journal.
void replace_by_copy(const Path& file) {
    if (!fs::exists(file)) return;
    const Path copy = file.native() + ".copy";
    std::error_code error;
    if (!fs::copy_file(file, copy, fs::copy_options::overwrite_existing, error)) {
        fs::remove(copy);
        fail("a takeover from another host needs a copy of {}: {}", file.native(), error.message());
    }
    if (::fsync(open_file(copy, O_WRONLY).get()) != 0) fail_errno("cannot write {}", copy.native());
    fs::rename(copy, file);
}

}  // namespace

ProcessMark ProcessMark::of(pid_t pid) { return {pid, process_start_ticks(pid).value_or(0)}; }

bool ProcessMark::is_alive() const { return pid != 0 && process_start_ticks(pid) == start_ticks; }

Owner::State Owner::state() const {
    if (released) return State::kStopped;
    if (host != host_name()) return State::kElsewhere;
    return has_process() ? State::kRunning : State::kDied;
}

bool Owner::has_process() const {
    return host == host_name() && boot == boot_id() && (process.is_alive() || keeper.is_alive());
}

std::optional<Owner> find_owner(const StateDirectory& directory) {
    const std::uint64_t generation = latest_generation(directory);
    if (generation == 0) return std::nullopt;
    return read_owner(record_of(directory, generation));
}

Duration time_since_pulse(const StateDirectory& directory) {
    std::error_code never;
    const auto last = fs::last_write_time(pulse_of(directory), never);
    return never ? Duration::max()
                 : std::chrono::round<Duration>(fs::file_time_type::clock::now() - last);
}

bool has_pulse(const StateDirectory& directory) {
    const std::string first = read_tail(pulse_of(directory), kKiB);
    for (const Time end = current_time() + kPulsePatience; current_time() < end;
         std::this_thread::sleep_for(kBeatInterval / 10)) {
        if (read_tail(pulse_of(directory), kKiB) != first) return true;
    }
    return false;
}

Ownership::Ownership(StateDirectory directory, pid_t keeper)
    : directory_(std::move(directory)),
      self_{.host = host_name(),
            .boot = boot_id(),
            .process = ProcessMark::of(::getpid()),
            .keeper = ProcessMark::of(keeper)} {
    make_private_directory(directory_.owners());
    claim();
    beat();
    heart_ = std::jthread([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        while (!std::condition_variable_any().wait_for(lock, stop, kBeatInterval,
                                                       [&] { return stop.stop_requested(); }))
            beat();
    });
    if (fs::exists(takeover_mark(directory_))) {
        replace_by_copy(directory_.journal_log());
        replace_by_copy(directory_.journal());
        fs::remove(takeover_mark(directory_));
    }
    // The one before stays, for whoever is reading it just now.
    for (const std::uint64_t past : generations(directory_)) {
        if (past + 1 < generation_) fs::remove(record_of(directory_, past));
    }
}

void Ownership::claim() {
    while (true) {
        generation_ = latest_generation(directory_);
        bool is_elsewhere = false;
        if (generation_ > 0) {
            const Owner owner = read_owner(record_of(directory_, generation_));
            is_elsewhere = owner.state() == Owner::State::kElsewhere;
            const bool is_our_turn = self_.keeper.pid != 0 &&
                                     owner.keeper.pid == self_.keeper.pid &&
                                     !owner.process.is_alive();
            if (is_elsewhere ? has_pulse(directory_) : owner.may_be_alive() && !is_our_turn) {
                fail("{} belongs to the coordinator with pid {} on {}", directory_.root.native(),
                     owner.process.pid, owner.host);
            }
        }
        ::unlink(directory_.reserve().c_str());  // the disk may be full
        if (is_elsewhere) open_file(takeover_mark(directory_), O_WRONLY | O_CREAT);
        const Path draft = directory_.owners() / ("draft-" + random_token());
        write_private_file(draft, nlohmann::json(self_).dump());
        // A number that was free only because it is long past wins nothing.
        ++generation_;
        if (try_link(draft, record_of(directory_, generation_)) &&
            latest_generation(directory_) == generation_)
            return;
    }
}

void Ownership::confirm() {
    if (current_time() - confirmed_at_.load() > kPulsePatience / 2) beat();
}

void Ownership::beat() try {
    const Time now = current_time();
    const std::uint64_t latest = latest_generation(directory_);
    // A directory that is deleted and made again counts its owners afresh.
    const Path record = record_of(directory_, generation_);
    if (latest < generation_ ||
        (fs::exists(record) && read_file(record) != nlohmann::json(self_).dump()))
        is_orphaned_ = true;
    if (is_orphaned_) return;
    if (latest > generation_) ::_exit(kExitFailure);  // closing the journal would write to it
    // In place, so that it needs no new space; and opened afresh, so that NFS passes it on.
    write_all(open_file(pulse_of(directory_), O_WRONLY | O_CREAT).get(), random_token(),
              "the pulse");
    confirmed_at_ = now;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next beat tries again
}

void Ownership::release() {
    heart_ = {};
    beat();
    self_.released = true;
    if (is_orphaned_) return;
    const Path record = record_of(directory_, generation_);
    const std::string text = nlohmann::json(self_).dump() + " ";  // as long as it was with "false"
    try {
        write_private_file(record, text);
    } catch (const Error&) {
        write_all(open_file(record, O_WRONLY).get(), text, record.native());  // that needs no room
    }
}

}  // namespace pilot
