// Reading the site catalogue (sites.xml) and the transformation catalogue (tc.data) of Swift.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/os/file.h"

namespace pilot::swift {

struct Profile {
    std::string space;  // in capitals, as in GLOBUS
    std::string key;    // as it was written
    std::string value;
};

struct Omission {
    std::string key;
    std::string reason;
};

inline constexpr const char* kAboutStaging =
    "--stage-in and --stage-out use pilot's own connection";

struct Pool {
    std::string handle;
    std::string provider;
    std::string url;
    std::string job_manager;
    /// Those of tc.data first, since they outrank the pool's own. Its workdirectory is here
    /// too, with no space.
    std::vector<Profile> profiles;
    std::vector<Omission> unread;  // every other element and attribute
};

struct Catalogue {
    std::vector<Pool> pools;
    std::vector<Omission> strays;  // that belong to no pool
};

/// Each file may be of either kind.
Catalogue read_catalogue(const std::vector<Path>& files);

}  // namespace pilot::swift
