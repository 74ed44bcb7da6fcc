#include "coordinator/ownership.h"

#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "common/error.h"
#include "common/process_tree.h"
#include "common/system.h"
#include "common/text.h"

namespace pilot {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Owner, host, boot, pid, start_ticks, released)

namespace {

namespace fs = std::filesystem;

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

}  // namespace

Owner::State Owner::state() const {
    if (released) return State::kStopped;
    if (host != host_name()) return State::kElsewhere;
    return has_process() ? State::kRunning : State::kDied;
}

bool Owner::has_process() const {
    return host == host_name() && boot == boot_id() && process_start_ticks(pid) == start_ticks;
}

std::optional<Owner> find_owner(const StateDirectory& directory) {
    const std::uint64_t generation = latest_generation(directory);
    if (generation == 0) return std::nullopt;
    return read_owner(record_of(directory, generation));
}

Ownership::Ownership(const StateDirectory& directory)
    : self_{.host = host_name(),
            .boot = boot_id(),
            .pid = ::getpid(),
            .start_ticks = process_start_ticks(::getpid()).value_or(0)} {
    make_private_directory(directory.owners());
    std::uint64_t generation = 0;
    while (true) {
        generation = latest_generation(directory);
        if (generation > 0) {
            const Owner owner = read_owner(record_of(directory, generation));
            if (owner.may_be_alive())
                fail("{} belongs to the coordinator with pid {} on {}", directory.root.native(),
                     owner.pid, owner.host);
        }
        record_ = record_of(directory, ++generation);
        const Path draft = directory.owners() / ("draft-" + random_token());
        write_private_file(draft, nlohmann::json(self_).dump());
        // A number that was free only because it is long past wins nothing.
        if (try_link(draft, record_) && latest_generation(directory) == generation) break;
    }
    // The one before stays, for whoever is reading it just now.
    for (const std::uint64_t past : generations(directory)) {
        if (past + 1 < generation) fs::remove(record_of(directory, past));
    }
}

void Ownership::release() {
    self_.released = true;
    write_private_file(record_, nlohmann::json(self_).dump());
}

}  // namespace pilot
