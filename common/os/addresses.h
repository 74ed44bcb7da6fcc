// This host's network addresses, in numeric form.
#pragma once

#include <string>
#include <vector>

namespace pilot {

/// Those that another host might reach: neither loopback nor link-local.
std::vector<std::string> own_public_addresses();

/// Those of an interface, or that an address or a host name stands for. None is an error.
std::vector<std::string> own_addresses_named(const std::string& name);

}  // namespace pilot
