#include "bootstrap/swift/translation.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "bootstrap/block_plan.h"
#include "bootstrap/schedulers/replies.h"
#include "common/text.h"

namespace pilot::swift {
namespace {

bool is_one_of(const std::string& word, Phrases choices) {
    return std::ranges::count(choices, to_upper(word)) > 0;
}

std::string in_lower_case(std::string word) {
    std::ranges::transform(word, word.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    return word;
}

/// M, H:M or H:M:S.
std::string wall_time(const std::string& text) {
    const auto time = clock_time(split(text, ':').size() < 3 ? text + ":0" : text);
    if (!time) fail("it is not minutes, H:M or H:M:S");
    return format_duration(*time);
}

/// HOST[:PORT], from any form of URL.
std::string authority_in(std::string_view url) {
    if (const std::size_t scheme = url.find("://"); scheme != std::string_view::npos)
        url.remove_prefix(scheme + 3);
    return std::string(split(url, '/').front());
}

class Translator {
public:
    explicit Translator(const Pool& pool)
        : pool_(pool), is_coaster_(to_upper(pool.provider).starts_with("COASTER")) {}

    Translation run() {
        try {
            choose_scheduler();
        } catch (const Error& error) {
            return {.omissions = {{"the whole pool", error.what()}}};
        }
        // In Swift the widest block outranks what one job asks for.
        std::vector<Profile> profiles = pool_.profiles;
        std::ranges::stable_partition(profiles, [](const Profile& each) {
            return is_one_of(each.key, {"MAXNODES", "MAXTIME"});
        });
        for (const Profile& profile : profiles) {
            try {
                carry_over(profile);
            } catch (const Error& error) {
                result_.omissions.push_back(
                    {profile.value.empty() ? profile.key : profile.key + "=" + profile.value,
                     error.what()});
            }
        }
        complete();
        result_.text = as_toml();
        return result_;
    }

private:
    bool has(std::string_view key) const {
        return std::ranges::count(settings_, key, &Setting::key) > 0;
    }

    void set(const std::string& key, const std::string& value) {
        if (mentions(value, {"{env."})) fail("Swift filled in that variable; set {} by hand", key);
        const SiteKey& known = *find_site_key(key);
        Site trial;
        known.set(trial, value);
        const auto former = std::ranges::find(settings_, key, &Setting::key);
        if (former == settings_.end() || known.type == SiteKey::Type::kList) {
            settings_.push_back({key, value});
        } else if (former->value != value) {
            fail("{} is {} already", key, former->value);
        }
    }

    // A coaster's chain is BOOTSTRAP:SUBMIT[:MANAGER]: how its service is started, how that submits
    // blocks, and the scheduler behind a gatekeeper.
    void choose_scheduler() {
        Words chain;
        if (!is_coaster_) chain.push_back(pool_.provider);
        for (const std::string_view link : split(pool_.job_manager, ':')) {
            if (!link.empty()) chain.emplace_back(link);
        }
        if (chain.empty() || chain.front().empty()) fail("it names no provider or jobManager");
        const std::string host = authority_in(pool_.url);
        if (is_one_of(chain.front(), {"SSH", "SSH-CL"})) {
            set("via", mentions(host, {":"}) ? "ssh://" + host : host);
            chain.front() = "local";
        }
        const auto is_globus = [](const std::string& link) {
            return is_one_of(link, {"GT2", "GT4", "GT5", "GRAM"});
        };
        if (std::ranges::any_of(chain, is_globus))
            return choose_gram(chain, is_globus(chain.back()) ? "" : chain.back());
        if (is_one_of(chain.back(), {"LOCAL", "LOCALHOST", "FORK"}))
            return set("scheduler", "local");
        if (!is_one_of(chain.back(), {"PBS", "SLURM", "SGE", "LSF", "CONDOR"}))
            fail("pilot has no scheduler for '{}'", chain.back());
        set("scheduler", in_lower_case(chain.back()));
        if (is_one_of(chain.back(), {"PBS"}))
            result_.notes.emplace_back(
                "Swift's pbs also stood for Torque; `pilot doctor` tells which this is");
    }

    void choose_gram(const Words& chain, const std::string& manager) {
        std::string contact = authority_in(pool_.url);
        if (contact.empty()) fail("it has no url");
        if (std::ranges::any_of(chain,
                                [](const std::string& link) { return is_one_of(link, {"GT4"}); })) {
            contact = std::string(split(contact, ':').front());
            result_.notes.emplace_back(
                "the gt4 service is retired; this site uses GRAM5, on the same host");
        }
        const std::string in_url = text_after(pool_.url, "/jobmanager");
        if (!in_url.empty() || !manager.empty())
            contact += "/jobmanager" +
                       (in_url.empty() ? "-" + replace_all(in_lower_case(manager), "local", "fork")
                                       : in_url);
        set("scheduler", "gram");
        set("contact", contact);
    }

    void carry_over(const Profile& profile) {
        const auto& [space, key, value] = profile;
        if (space == "GLOBUS") return carry_over_globus(to_upper(key), value);
        if (space == "ENV" && key == "PATHPREFIX")
            return set("setup", "export PATH=" + shell_quote(value) + ":\"$PATH\"");
        if (space == "ENV" && mentions(value, {"$" + key, "${" + key}))
            fail("it names itself, and pilot expands nothing here; write it as a setup line");
        if (space == "ENV") return set("setup", "export " + shell_quote(key + "=" + value));
        if (space == "PROGRAM") fail("each task names its own program");
        if (space == "KARAJAN")
            fail("it steered Swift's choice among sites; pilot fills every worker that it has");
        if (is_one_of(key, {"WORKDIRECTORY"})) {
            if (!has("via"))
                fail("tasks start in the submitter's directory, except at a site with via");
            return set("workdir", value);
        }
        if (is_one_of(key, {"GRIDFTP", "FILESYSTEM", "STAGINGMETHOD"}))
            fail("--stage-in and --stage-out use pilot's own connection");
        fail("pilot has no counterpart");
    }

    void carry_over_globus(const std::string& key, const std::string& value) {
        static const std::map<std::string_view, std::string> plain{
            {"COASTERSPERNODE", "per_node"},
            {"WORKERSPERNODE", "per_node"},
            {"JOBSPERNODE", "per_node"},
            {"MAXNODES", "nodes"},
            {"HOSTTYPE", "host_type"},
            {"HOST_TYPES", "host_type"},
            {"SLOTS", "max_blocks"},
            {"NODEGRANULARITY", "node_granularity"},
            {"QUEUE", "queue"},
            {"PROJECT", "account"}};
        const bool is_local = make_site(settings_).scheduler == "local";
        const auto set_field = [&](const std::string& name, const std::string& text) {
            if (is_local && find_site_key(name)->section == "request")
                fail("there is no scheduler to ask");
            set(name, text);
        };
        if (const auto found = plain.find(key); found != plain.end())
            return set_field(found->second, value);
        if (key == "HOSTCOUNT" || key == "HOST_COUNT" ||
            key == "PPN") {  // a count, and maybe :TYPE
            const std::size_t colon = value.find(':');
            if (colon != std::string::npos) set_field("host_type", value.substr(colon + 1));
            return set_field(key == "PPN" ? "cores_per_node" : "nodes", value.substr(0, colon));
        }
        if (key == "MAXTIME")
            return set("walltime",
                       format_duration(std::chrono::seconds(parse_integer(value, 1, 100'000'000))));
        if (key == "MAXWALLTIME" && is_coaster_)
            fail("with coasters it limited each task; give --time {} when you submit",
                 wall_time(value));
        if (key == "MAXWALLTIME") {  // the longest of the site's programs must fit
            const auto former = std::ranges::find(settings_, "walltime", &Setting::key);
            if (former != settings_.end() &&
                parse_duration(former->value) < parse_duration(wall_time(value))) {
                result_.omissions.push_back(
                    {"a walltime of " + former->value, "another is longer"});
                settings_.erase(former);
            }
            return set("walltime", wall_time(value));
        }
        if (key == "PE" && make_site(settings_).scheduler == "sge" && words_in(value).size() == 1)
            return set("pe", value);
        if (key == "INTERNALHOSTNAME") return set("listen", value);
        if (key == "JOBTYPE" || key == "COUNT")
            fail("each task says whether it is an MPI subjob, with -n");
        if (mentions(key, {"ALLOCATION", "SPREAD", "PARALLELISM"}))
            fail("pilot sizes its blocks from the waiting tasks");
        fail("pilot has no counterpart; a native option goes in scheduler_args");
    }

    /// Notes where Swift had another default, and whatever `start` would refuse.
    void complete() {
        if (has("node_granularity") && !has("max_blocks"))
            set("max_blocks", "20");  // Swift's default
        if (is_coaster_ && !has("max_blocks"))
            result_.notes.emplace_back(
                "it holds one fixed block; set max_blocks for blocks on demand");
        if (is_coaster_ && !has("per_node"))
            result_.notes.emplace_back(
                "it has a worker for each core, where Swift ran one task on a node");
        try {
            wire::BlockSpec spec;
            set_in_spec(spec, settings_);
            check_site(BlockPlan(spec, {}).site);
        } catch (const Error& error) {
            result_.notes.push_back(fmt::format("it cannot start as it is: {}", error.what()));
        }
    }

    std::string as_toml() const {
        const std::string scheduler = make_site(settings_).scheduler;
        toml::table file;
        for (const Setting& setting : settings_) {
            const SiteKey& key = *find_site_key(setting.key);
            const std::string section =
                key.is_a_schedulers() ? scheduler : std::string(key.section);
            toml::table& table = section.empty()
                                     ? file
                                     : *file.emplace<toml::table>(section).first->second.as_table();
            if (key.type == SiteKey::Type::kList) {
                table.emplace<toml::array>(setting.key)
                    .first->second.as_array()
                    ->push_back(setting.value);
            } else if (key.type == SiteKey::Type::kInteger) {
                table.insert(setting.key, parse_number<std::int64_t>(setting.value).value());
            } else {
                table.insert(setting.key, setting.value);
            }
        }
        std::ostringstream text;
        text << toml::toml_formatter(file, toml::format_flags::none) << '\n';
        return text.str();
    }

    const Pool& pool_;
    bool is_coaster_;
    Settings settings_;
    Translation result_;
};

}  // namespace

Translation translate(const Pool& pool) { return Translator(pool).run(); }

}  // namespace pilot::swift
