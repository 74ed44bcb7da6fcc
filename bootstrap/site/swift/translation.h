#pragma once

#include "bootstrap/site/swift/catalogue.h"

namespace pilot::swift {

struct Translation {
    std::string text;  // of the site file; empty if there can be none
    std::vector<Omission> omissions;
    std::vector<std::string> notes;
};

/// Every part of the pool is in the site, or among the omissions.
Translation translate(const Pool& pool);

}  // namespace pilot::swift
