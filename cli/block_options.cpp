#include "cli/block_options.h"

#include "bootstrap/block_plan.h"
#include "bootstrap/site_file.h"
#include "cli/target.h"
#include "common/addresses.h"
#include "common/system.h"

namespace pilot {

BlockOptions::BlockOptions(Options& options) {
    options.group("Pilot options");
    options.value("--site", "SITE", "A site file, by name or path; see `pilot sites`", site_);
    options.flag("--here", "Use the allocation that we are inside; ask for no other", here_);
    for (const SiteKey& key : site_keys()) {
        const auto add = [this, &key](const std::string& value) {
            given_.push_back({std::string(key.name), value});
        };
        if (key.type == SiteKey::Type::kList) {
            options.list(std::string(key.option), std::string(key.placeholder),
                         std::string(key.help), add);
        } else {
            options.value(std::string(key.option), std::string(key.placeholder),
                          std::string(key.help), add);
        }
    }
}

wire::BlockSpec BlockOptions::spec() const {
    const Environment environment = current_environment();
    const SiteFile file = site_.empty() ? SiteFile() : find_site(site_, environment);
    Settings settings = file.parse();
    // The allocation that we are inside was asked for already.
    if (here_)
        std::erase_if(settings, [](const Setting& setting) {
            return find_site_key(setting.key)->section == "request";
        });
    settings = override_settings(std::move(settings), given_);

    std::string scheduler = make_site(settings).scheduler;
    if (here_ && &enclosing_scheduler(environment) == &local_scheduler())
        fail("--here needs an allocation, and this is not inside one");
    if (!site_.empty() && !here_ && std::ranges::count(settings, "scheduler", &Setting::key) == 0) {
        fail(
            "{} does not say who hands out the nodes; begin it with a line such as scheduler = "
            "\"slurm\", or \"local\"",
            file.path);
    }
    const bool names_scheduler =
        !site_.empty() || std::ranges::count(given_, "scheduler", &Setting::key) > 0;
    if (!names_scheduler || (here_ && scheduler == local_scheduler().name())) {
        scheduler = enclosing_scheduler(environment).name();
        settings = override_settings(std::move(settings), {{"scheduler", scheduler}});
    }

    wire::BlockSpec spec;
    spec.set_site_name(site_.empty() ? scheduler : file.name);
    spec.set_here(here_ || !names_scheduler);
    spec.set_environment(pack(environment));
    spec.set_directory(absolute_path("."));
    spec.set_umask(current_umask());
    spec.set_token(random_token());
    for (const auto& [key, value] : settings) {
        wire::BlockSpec::Setting& setting = *spec.add_settings();
        setting.set_key(key);
        setting.set_value(value);
    }
    const BlockPlan plan(spec, {});
    for (const std::string& where : plan.site.pilot.listen) own_addresses_named(where);
    return spec;
}

}  // namespace pilot
