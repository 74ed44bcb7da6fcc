#pragma once

#include "bootstrap/site/site.h"
#include "cli/options/options.h"
#include "proto/client.pb.h"

namespace pilot {

void add_site_option(Options& options, const SiteKey& key, Settings& given);
/// Refuses an address that this host does not have.
void check_listen(const Site& site);

/// The pilot options of `start` and `run`: a site, and an option for each of its keys.
class BlockOptions {
public:
    explicit BlockOptions(Options& options);

    bool any_given() const { return !site_.empty() || here_ || !given_.empty(); }
    /// Refuses a block that cannot work, before anything has been started.
    wire::BlockSpec spec() const;

private:
    std::string site_;
    bool here_ = false;
    Settings given_;
};

}  // namespace pilot
