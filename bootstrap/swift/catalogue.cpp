#include "bootstrap/swift/catalogue.h"

#include <algorithm>
#include <pugixml.hpp>

#include "bootstrap/schedulers/replies.h"
#include "common/text.h"

namespace pilot::swift {
namespace {

constexpr std::uint64_t kLargestCatalogue = 16 * kMiB;

/// In capitals, without its XML namespace.
std::string local_name(std::string_view name) { return to_upper(split(name, ':').back()); }

/// By their local names.
std::map<std::string, std::string> attributes_of(pugi::xml_node node) {
    std::map<std::string, std::string> attributes;
    for (const pugi::xml_attribute attribute : node.attributes()) {
        if (!std::string_view(attribute.name()).starts_with("xmlns"))
            attributes[local_name(attribute.name())] = trim(attribute.value());
    }
    return attributes;
}

std::string take(std::map<std::string, std::string>& attributes, const std::string& name) {
    const auto found = attributes.extract(name);
    return found ? found.mapped() : "";
}

/// Comments may cut it in pieces.
std::string text_in(pugi::xml_node element) {
    std::string text;
    for (const pugi::xml_node piece : element) text += piece.value();
    return std::string(trim(text));
}

void read_element(pugi::xml_node element, Pool& pool) {
    const std::string name = local_name(element.name());
    auto attributes = attributes_of(element);
    if (name == "PROFILE") {
        pool.profiles.push_back(
            {to_upper(take(attributes, "NAMESPACE")), take(attributes, "KEY"), text_in(element)});
    } else if (name == "EXECUTION" && pool.provider.empty()) {
        pool.provider = take(attributes, "PROVIDER");
        pool.url = take(attributes, "URL");
        pool.job_manager = take(attributes, "JOBMANAGER");
    } else if (name == "JOBMANAGER" && pool.provider.empty()) {  // older still
        pool.provider = take(attributes, "MAJOR") == "4" ? "gt4" : "gt2";
        pool.url = take(attributes, "URL");
    } else {
        const std::string url = take(attributes, "URL");
        pool.profiles.push_back(
            {"", std::string(split(element.name(), ':').back()), url + text_in(element)});
    }
    for (const auto& [attribute, value] : attributes)
        pool.profiles.push_back({"", attribute, value});
}

void read_pools(pugi::xml_node parent, Catalogue& catalogue) {
    for (const pugi::xml_node node : parent) {
        if (local_name(node.name()) != "POOL") {
            if (node.type() == pugi::node_element && parent.type() == pugi::node_element &&
                local_name(parent.name()) != "POOL")
                catalogue.strays.push_back(
                    {fmt::format("<{}>", node.name()), "it is not a <pool>"});
            continue;
        }
        auto attributes = attributes_of(node);
        Pool& pool = catalogue.pools.emplace_back(Pool{.handle = take(attributes, "HANDLE")});
        for (const auto& [attribute, value] : attributes)
            pool.profiles.push_back({"", attribute, value});
        for (const pugi::xml_node element : node) {
            if (element.type() == pugi::node_element) read_element(element, pool);
        }
    }
}

/// From SPACE::KEY="VALUE",KEY=VALUE;SPACE::...
std::vector<Profile> profiles_in(std::string_view text) {
    Words entries(1);
    bool is_quoted = false;
    for (const char letter : text) {
        if (letter == '"') {
            is_quoted = !is_quoted;
        } else if (!is_quoted && (letter == ',' || letter == ';')) {
            entries.emplace_back();
        } else {
            entries.back() += letter;
        }
    }
    if (is_quoted) fail("a quote is not closed");
    std::vector<Profile> profiles;
    std::string space;
    for (std::string_view entry : entries) {
        if (trim(entry).empty() || to_upper(trim(entry)) == "NULL") continue;
        if (const std::size_t end = entry.substr(0, entry.find('=')).find("::");
            end != std::string_view::npos) {
            space = to_upper(trim(entry.substr(0, end)));
            entry.remove_prefix(end + 2);
        }
        const std::size_t equals = entry.find('=');
        if (equals == std::string_view::npos || space.empty())
            fail("'{}' is not NAMESPACE::KEY=VALUE", trim(entry));
        profiles.push_back({space, std::string(trim(entry.substr(0, equals))),
                            std::string(trim(entry.substr(equals + 1)))});
    }
    return profiles;
}

/// SITE NAME PROGRAM STATE PLATFORM PROFILES
void read_transformation(std::string_view line, Catalogue& catalogue,
                         std::map<std::string, std::vector<Profile>>& found) {
    Words fields = words_in(line);
    if (fields.size() < 3) fail("it is not a site, a name and a program");
    fields.resize(std::min<std::size_t>(fields.size(), 5));
    for (const std::string& field : fields) line.remove_prefix(line.find(field) + field.size());
    if (std::ranges::count(catalogue.pools, fields[0], &Pool::handle) == 0)
        return catalogue.strays.push_back(
            {fmt::format("{} of site {}", fields[1], fields[0]), "no pool has that handle"});
    std::vector<Profile>& profiles = found[fields[0]];
    profiles.push_back({"PROGRAM", fields[1], fields[2]});
    std::ranges::copy(profiles_in(line), std::back_inserter(profiles));
}

}  // namespace

Catalogue read_catalogue(const std::vector<Path>& files) {
    Catalogue catalogue;
    std::vector<std::pair<Path, std::string>> tables;
    for (const Path& file : files) {
        std::string text = read_file(file, kLargestCatalogue);
        pugi::xml_document document;
        const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
        if (parsed && !document.document_element().empty()) {
            read_pools(document, catalogue);
            read_pools(document.document_element(), catalogue);
        } else if (file.extension() == ".xml" || trim(text).starts_with('<')) {
            const std::string before = text.substr(0, static_cast<std::size_t>(parsed.offset));
            fail("{}, line {}: {}", file.native(), std::ranges::count(before, '\n') + 1,
                 parsed.description());
        } else {
            tables.emplace_back(file, std::move(text));
        }
    }
    if (catalogue.pools.empty()) fail("there is no <pool> in these files; give Swift's sites.xml");

    std::map<std::string, std::vector<Profile>> found;
    for (const auto& [file, text] : tables) {
        std::size_t number = 0;
        for (const std::string_view line : text_lines(text, file.native())) {
            ++number;
            try {
                if (!trim(line).empty() && !trim(line).starts_with('#'))
                    read_transformation(line, catalogue, found);
            } catch (const Error& error) {
                fail("{}, line {}: {}", file.native(), number, error.what());
            }
        }
    }
    for (Pool& pool : catalogue.pools)
        pool.profiles.insert(pool.profiles.begin(), found[pool.handle].begin(),
                             found[pool.handle].end());
    return catalogue;
}

}  // namespace pilot::swift
