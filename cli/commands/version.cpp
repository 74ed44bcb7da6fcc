#include <hwloc.h>
#include <pmix_version.h>
#include <sqlite3.h>
#include <zmq.h>

#include <boost/version.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "proto/protocol.h"

namespace pilot::commands {
namespace {

/// From a number such as 108100, in which the minor version and the patch have so many digits.
std::string dotted(int version, int minor_scale, int patch_scale) {
    return fmt::format("{}.{}.{}", version / patch_scale / minor_scale,
                       version / patch_scale % minor_scale, version % patch_scale);
}

Json libraries() {
    int major = 0;
    int minor = 0;
    int patch = 0;
    zmq_version(&major, &minor, &patch);
    return {{"boost", dotted(BOOST_VERSION, 1000, 100)},
            {"hwloc", HWLOC_VERSION},
            {"pmix",
             fmt::format("{}.{}.{}", PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE)},
            {"protobuf", dotted(GOOGLE_PROTOBUF_VERSION, 1000, 1000)},
            {"sqlite", sqlite3_libversion()},
            {"zeromq", fmt::format("{}.{}.{}", major, minor, patch)}};
}

}  // namespace

int version(Options& options) {
    [[maybe_unused]] const Target target(options);  // every command takes --dir
    bool as_json = false;
    options.flag("--json", "Print JSON", as_json);
    options.parse();

    const Json built_with = libraries();
    if (as_json) {
        print(json_line({{"version", PILOT_VERSION},
                         {"protocol", kProtocolVersion},
                         {"libraries", built_with}}));
        return 0;
    }
    print(fmt::format("pilot {}\nprotocol {}\n", PILOT_VERSION, kProtocolVersion));
    for (const auto& library : built_with.items())
        print(fmt::format("{} {}\n", library.key(), library.value().get<std::string>()));
    return 0;
}

}  // namespace pilot::commands
