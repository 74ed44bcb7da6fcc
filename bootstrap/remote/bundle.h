// This program with the libraries that it has loaded, apart from glibc, as it is copied to other
// machines: bin/pilot, and lib/pilot/, where the program looks first.
#pragma once

#include <map>
#include <string>

#include "common/os/file.h"

namespace pilot {

/// Each file by its path within the bundle.
using Bundle = std::map<Path, Path>;

Bundle own_bundle();
/// The files of the copy that this program is part of. Empty if it is none.
Bundle enclosing_bundle();
std::string digest_of(const Bundle& bundle);
/// Makes a tar file in `scratch`, and returns its path.
Path pack_bundle(const Bundle& bundle, const Path& scratch);

}  // namespace pilot
