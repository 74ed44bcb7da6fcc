#pragma once

#include "common/os/file.h"
#include "proto/block.pb.h"

namespace pilot {

/// Serves as a node until it is dismissed, and returns the exit status. An empty `name` is the
/// scheduler's for this host.
int be_node(const wire::NodeConfig& node_config, const std::string& name,
            const Path& connection_file, const Path& remote_shell);

}  // namespace pilot
