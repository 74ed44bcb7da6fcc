#pragma once

#include <vector>

#include "common/os/file.h"

namespace pilot {

/// Writes a site file for each pool of Swift's catalogues, and lists what is not carried over. If
/// any of the files exists, none is written.
void import_sites(const std::vector<Path>& files, const Path& folder, bool as_json);

}  // namespace pilot
