
#include "version.h"

#include <event2/event.h>
#include <hwloc.h>
#include <pmix.h>
#include <pmix_version.h>
#include <sqlite3.h>
#include <zmq.h>

#include <boost/version.hpp>

#include "cli/commands.h"
#include "cli/options/target.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/protocol.h"

namespace pilot::commands {
namespace {

struct Library {
    std::string name;
    std::string built;
    std::string loaded;  // as far as it tells
    Path file;
};

/// Spells a version that is packed into a number, such as 108100 for 1.81.0.
std::string dotted(int version, int minor_scale, int patch_scale) {
    return fmt::format("{}.{}.{}", version / patch_scale / minor_scale,
                       version / patch_scale % minor_scale, version % patch_scale);
}

/// The result is empty if no loaded library's name has this beginning.
Path loaded_file(std::string_view start) {
    for (const Path& file : loaded_libraries()) {
        if (file.filename().native().starts_with(start)) return std::filesystem::canonical(file);
    }
    return {};
}

/// Returns what follows ".so." in the file's name, for a library that cannot be asked its version.
Library known_by_file(std::string name, std::string built, std::string_view start) {
    const Path file = loaded_file(start);
    const std::string base = file.filename();
    const std::size_t suffix = base.find(".so.");
    return {std::move(name), std::move(built),
            suffix == std::string::npos ? "" : "ABI " + base.substr(suffix + 4), file};
}

std::vector<Library> libraries() {
    int major = 0;
    int minor = 0;
    int patch = 0;
    zmq_version(&major, &minor, &patch);
    const std::string_view pmix = PMIx_Get_version();  // such as "OpenPMIx 4.2.2 (PMIx Standard…"
    return {{.name = "boost", .built = dotted(BOOST_VERSION, 1000, 100)},
            known_by_file("hwloc", HWLOC_VERSION, "libhwloc."),
            {"libevent", LIBEVENT_VERSION, event_get_version(), loaded_file("libevent_core")},
            {"pmix",
             fmt::format("{}.{}.{}", PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE),
             std::string(split(pmix.substr(pmix.find_first_of("0123456789")), ' ').front()),
             loaded_file("libpmix.")},
            known_by_file("protobuf", dotted(GOOGLE_PROTOBUF_VERSION, 1000, 1000), "libprotobuf"),
            {"sqlite", SQLITE_VERSION, sqlite3_libversion(), loaded_file("libsqlite3.")},
            {"zeromq", dotted(ZMQ_VERSION, 100, 100), fmt::format("{}.{}.{}", major, minor, patch),
             loaded_file("libzmq.")}};
}

}  // namespace

int version(Options& options) {
    [[maybe_unused]] const Target target(options);  // every command takes --dir
    bool as_json = false;
    bool is_verbose = false;
    options.flag("--verbose", "Also show the commit, and the libraries as they are loaded",
                 is_verbose);
    options.flag("--json", "Print JSON", as_json);
    options.parse();

    Json all{{"version", kVersion}, {"protocol", kProtocolVersion}, {"commit", kCommit}};
    Table table({"LIBRARY", "BUILT WITH", "LOADED", "FROM"});
    std::string brief;
    for (const auto& [name, built, loaded, file] : libraries()) {
        all["libraries"][name] = built;
        all["loaded"][name] = {{"version", text_or_null(loaded)}, {"file", text_or_null(file)}};
        table.add({name, built, loaded, file.empty() ? "(compiled in)" : file});
        brief += fmt::format("{} {}\n", name, built);
    }
    print(as_json ? json_line(all)
                  : fmt::format("pilot {}\nprotocol {}\n{}", kVersion, kProtocolVersion,
                                is_verbose ? fmt::format("commit {}\n\n{}", kCommit, table.take())
                                           : brief));
    return 0;
}

}  // namespace pilot::commands
