// What libpmix must be told, so that Open MPI finds all that it asks for.
#pragma once

#include <pmix_server.h>

#include "common/os/file.h"
#include "proto/pmix.pb.h"

namespace pilot {

void initialise_pmix(pmix_server_module_t& module, const Path& directory, const std::string& host);

/// Answers with each local rank's variables, or with why that has failed.
wire::FromPmix register_world(const std::string& nspace, const wire::ToPmix::Register& world);

pmix_proc_t process_named(const std::string& nspace, std::uint32_t rank);

}  // namespace pilot
