#include "bootstrap/schedulers/spelling.h"

#include <algorithm>

#include "common/text.h"

namespace pilot {
namespace {

bool is_plain(std::string_view text, std::string_view punctuation) {
    return std::ranges::all_of(text, [&](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
    });
}

[[noreturn]] void refuse_native(std::string_view what) {
    fail("scheduler_args cannot hold {}: pilot sets it, or a key of [request] does", what);
}

}  // namespace

std::int64_t in_seconds(Duration duration) {
    return std::chrono::ceil<std::chrono::seconds>(duration).count();
}

std::int64_t in_minutes(Duration duration) {
    return std::chrono::ceil<std::chrono::minutes>(duration).count();
}

std::uint64_t in_megabytes(std::uint64_t bytes) { return (bytes + kMiB - 1) / kMiB; }

std::string plain_name(std::string_view key, const std::string& value) {
    if (!is_plain(value, "_.-@")) {
        fail("{} is '{}', and this scheduler cannot quote it; use letters, digits and _.-@ only",
             key, value);
    }
    return value;
}

std::string plain_path_or_null(const Path& path) {
    return is_plain(path.native(), "_.-/") ? path.native() : "/dev/null";
}

Words arguments_to_run(const Path& script) {
    if (plain_path_or_null(script) == script) return {script};
    std::string octal;
    for (const char byte : script.native()) {
        octal += is_plain({&byte, 1}, "_.-/")
                     ? std::string{byte}
                     : fmt::format("\\{:03o}", static_cast<unsigned char>(byte));
    }
    return {"-c", "exec /bin/sh \"`printf '" + octal + "'`\""};
}

std::string spell(const std::optional<std::string>& spelling, const std::string& value,
                  std::string_view scheduler, std::string_view key, std::string_view example) {
    if (!spelling) {
        const std::string_view field = key.substr(0, key.rfind("_as"));
        fail(
            "{0} has no standard way to ask for {1}; say how your centre spells it, under [{0}], "
            "as in {2} = '{3}'",
            scheduler, field == "host_type" ? "a host_type" : fmt::format("{}_per_node", field),
            key, example);
    }
    return replace_all(*spelling, "{}", value);
}

void refuse_field(bool is_set, std::string_view key, std::string_view why) {
    if (is_set) fail("{} (--{}) cannot be had: {}", key, replace_all(key, "_", "-"), why);
}

void forbid_options(const Words& native, Phrases options) {
    if (!native.empty() && !native.front().starts_with('-'))
        fail("scheduler_args: '{}' is not an option", native.front());
    for (const std::string& argument : native) {
        if (argument == "--") refuse_native(argument);
        for (const std::string_view option : options) {
            const bool is_attached = option.ends_with('*');
            const std::string_view name = option.substr(0, option.size() - (is_attached ? 1 : 0));
            if (is_attached ? argument.starts_with(name) : split(argument, '=').front() == name)
                refuse_native(name);
        }
    }
}

void forbid_resources(const Words& native, Phrases names) {
    for (std::string_view argument : native) {
        if (argument.starts_with("-l")) argument.remove_prefix(2);
        for (const std::string_view resource : split(argument, ',')) {
            const std::string_view name = trim(split(resource, '=').front());
            if (mentions(resource, {"="}) && std::ranges::count(names, name) > 0)
                refuse_native(name);
        }
    }
}

}  // namespace pilot
