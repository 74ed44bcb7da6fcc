// Where a client stands.
#pragma once

#include "common/os/file.h"
#include "proto/client.pb.h"

namespace pilot {

/// The folder of the user's default state directories.
Path state_home();
/// By the path that the user's shell shows, which may lead through links.
Path absolute_path(const Path& path);

/// If this process belongs to a task of the pilot in that directory, says so in the request.
void name_caller(wire::Request& request, const Path& pilot_directory);

/// What any submission takes from the process that makes it.
void describe_submitter(wire::Submit& submit, const Path& directory);

}  // namespace pilot
