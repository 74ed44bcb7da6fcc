// Where a client stands.
#pragma once

#include "common/file.h"
#include "proto/client.pb.h"

namespace pilot {

/// The folder of the user's default state directories.
Path state_home();
/// By the path that the user's shell shows, which may lead through links.
Path absolute_path(const Path& path);

/// What any submission takes from the process that makes it.
void describe_submitter(wire::Submit& submit, const Path& directory);

}  // namespace pilot
