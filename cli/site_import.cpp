#include "cli/site_import.h"

#include <fcntl.h>

#include <set>

#include "bootstrap/site/swift/translation.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "common/text.h"

namespace pilot {
namespace {

Path file_for(const swift::Pool& pool, const Path& folder) {
    const std::string& handle = pool.handle;
    if (handle.empty() || handle.find('/') != std::string::npos || printable(handle) != handle)
        fail("a pool has the handle '{}', which cannot name a file; nothing was written", handle);
    return folder / (handle + ".toml");
}

void show_import(const std::string& site, const Path& file, const swift::Translation& translation,
                 bool as_json) {
    const std::string path = translation.text.empty() ? "" : file.native();
    if (as_json) {
        Json omitted = Json::array();
        for (const auto& [key, reason] : translation.omissions)
            omitted.push_back({{"key", key}, {"reason", reason}});
        return print(json_line({{"site", text_or_null(site)},
                                {"path", text_or_null(path)},
                                {"notes", translation.notes},
                                {"not_carried_over", omitted}}));
    }
    print(printable(fmt::format("{}: {}", site.empty() ? "outside the pools" : site,
                                path.empty() ? "no site" : "wrote " + path)) +
          "\n");
    for (const std::string& note : translation.notes) print("  note: " + printable(note) + "\n");
    for (const auto& [key, reason] : translation.omissions)
        print(printable(fmt::format("  not carried over: {}: {}", key, reason)) + "\n");
}

}  // namespace

void import_sites(const std::vector<Path>& files, const Path& folder, bool as_json) {
    const swift::Catalogue catalogue = swift::read_catalogue(files);
    std::set<Path> targets;
    for (const swift::Pool& pool : catalogue.pools) {
        const Path file = file_for(pool, folder);
        if (!targets.insert(file).second)
            fail("two pools have the handle '{}'; nothing was written", pool.handle);
        if (std::filesystem::exists(std::filesystem::symlink_status(file)))
            fail(
                "{} exists, so nothing was written; move it away, or name another folder with "
                "--into",
                file.native());
    }
    std::filesystem::create_directories(folder);
    bool has_written = false;
    for (const swift::Pool& pool : catalogue.pools) {
        const Path file = file_for(pool, folder);
        const swift::Translation translation = swift::translate(pool);
        if (!translation.text.empty()) {
            write_all(open_file(file, O_WRONLY | O_CREAT | O_EXCL, 0666).get(), translation.text,
                      file.native());
            has_written = true;
        }
        show_import(pool.handle, file, translation, as_json);
    }
    if (!catalogue.strays.empty()) show_import("", {}, {.omissions = catalogue.strays}, as_json);
    if (!has_written) fail("none of the pools can become a site");
}

}  // namespace pilot
