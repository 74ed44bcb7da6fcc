#include "common/environment.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "common/text.h"

namespace pilot {
namespace {

void add_entry(Environment& environment, std::string_view entry) {
    const auto equals = entry.find('=');
    if (equals != std::string_view::npos)
        environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

/// A list is known by its name, or by having grown around its old value.
bool is_list(std::string_view name, const std::string& before, std::string_view after) {
    return name.ends_with("PATH") || name.ends_with("_DIRS") ||
           (!before.empty() && (after.ends_with(":" + before) || after.starts_with(before + ":")));
}

/// The entries of `after` that are new, or that were moved or repeated ahead of the old ones.
std::string added_entries(std::string_view before, std::string_view after) {
    std::vector<std::string_view> old = split(before, ':');
    const std::vector<std::string_view> entries = split(after, ':');
    std::vector<std::string> added;
    for (const std::string_view entry : entries | std::views::reverse) {
        const auto kept = std::ranges::find(old | std::views::reverse, entry);
        if (kept != old.rend()) {
            old.erase(std::prev(kept.base()), old.end());
        } else if (!entry.empty()) {
            added.emplace(added.begin(), entry);
        }
    }
    return join(added, ":");
}

}  // namespace

Environment current_environment() {
    Environment environment;
    for (char** entry = environ; *entry != nullptr; ++entry) add_entry(environment, *entry);
    return environment;
}

std::string value_of(const Environment& environment, std::string_view name) {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : found->second;
}

std::string pack(const Environment& environment) {
    std::string packed;
    for (const auto& [name, value] : environment)
        packed.append(name).append("=").append(value).push_back('\0');
    return packed;
}

Environment unpack_environment(std::string_view packed) {
    Environment environment;
    for (const std::string_view entry : split(packed, '\0')) add_entry(environment, entry);
    return environment;
}

EnvironmentChange EnvironmentChange::between(const Environment& before, const Environment& after) {
    EnvironmentChange change;
    for (const auto& [name, value] : after) {
        const std::string old = value_of(before, name);
        if (before.contains(name) && old == value) continue;
        if (!is_list(name, old, value)) {
            change.set[name] = value;
        } else if (std::string added = added_entries(old, value); !added.empty()) {
            change.prepended[name] = std::move(added);
        }
    }
    for (const auto& [name, value] : before) {
        if (!after.contains(name)) change.removed.push_back(name);
    }
    return change;
}

void EnvironmentChange::apply_to(Environment& environment) const {
    for (const std::string& name : removed) environment.erase(name);
    for (const auto& [name, value] : set) environment[name] = value;
    for (const auto& [name, entries] : prepended) {
        std::string& list = environment[name];
        list.insert(0, list.empty() ? entries : entries + ":");
    }
}

}  // namespace pilot
