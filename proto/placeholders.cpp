#include "proto/placeholders.h"

#include <algorithm>
#include <array>

namespace pilot {
namespace {

/// What a placeholder is filled from.
struct Facts {
    const TaskName& task;
    std::string item;  // the line, or the padded number

    /// A folder may be listed with a slash at its end.
    Path path() const {
        const Path whole = item;
        return whole.has_filename() ? whole : whole.parent_path();
    }
};

struct Placeholder {
    std::string_view name;
    std::string (*value)(const Facts&);
};

constexpr Placeholder kEscape{"{{}}", [](const Facts& /*facts*/) { return std::string("{}"); }};

constexpr auto kOfTheLine = std::to_array<Placeholder>({
    kEscape,
    {"{}", [](const Facts& facts) { return facts.item; }},
    {"{.}", [](const Facts& facts) { return facts.path().replace_extension().string(); }},
    {"{/}", [](const Facts& facts) { return facts.path().filename().string(); }},
    {"{//}",
     [](const Facts& facts) {
         return facts.path().has_parent_path() ? facts.path().parent_path().string() : ".";
     }},
    {"{/.}", [](const Facts& facts) { return facts.path().stem().string(); }},
});

constexpr auto kOfTheTask = std::to_array<Placeholder>({
    {"{job}", [](const Facts& facts) { return std::to_string(facts.task.job); }},
    {"{task}", [](const Facts& facts) { return std::to_string(facts.task.number); }},
    {"{rank}", [](const Facts& facts) { return std::to_string(facts.task.rank); }},
    {"{attempt}", [](const Facts& facts) { return std::to_string(facts.task.attempt); }},
});

struct Scope {
    bool has_line = false;
    bool has_task = false;
};

const Placeholder* placeholder_at(std::string_view text, Scope scope) {
    const auto is_here = [&](const Placeholder& each) { return text.starts_with(each.name); };
    if (const auto* const found = std::ranges::find_if(kOfTheLine, is_here);
        scope.has_line && found != kOfTheLine.end())
        return found;
    const auto* const found = std::ranges::find_if(kOfTheTask, is_here);
    return scope.has_task && found != kOfTheTask.end() ? found : nullptr;
}

std::string fill_in(std::string_view text, Scope scope, const wire::JobSpec& spec,
                    const TaskName& task) {
    if (text.find('{') == std::string_view::npos || spec.kind() == wire::JobSpec::CALL)
        return std::string(text);
    const Facts facts{task, spec.kind() == wire::JobSpec::EACH_LINE
                                ? std::string(task.line)
                                : fmt::format("{:0{}}", task.number, std::max(spec.digits(), 1U))};
    std::string filled;
    for (auto brace = text.find('{'); brace != std::string_view::npos; brace = text.find('{')) {
        filled += text.substr(0, brace);
        text.remove_prefix(brace);
        const Placeholder* const found = placeholder_at(text, scope);
        filled += found != nullptr ? found->value(facts) : "{";
        text.remove_prefix(found != nullptr ? found->name.size() : 1);
    }
    return filled.append(text);
}

bool has_many(const wire::JobSpec& spec) { return spec.kind() != wire::JobSpec::SINGLE; }

}  // namespace

std::string argument_for(std::string_view pattern, const wire::JobSpec& spec,
                         const TaskName& task) {
    return fill_in(pattern, {.has_line = has_many(spec)}, spec, task);
}

std::string variable_for(std::string_view pattern, const wire::JobSpec& spec,
                         const TaskName& task) {
    return fill_in(pattern, {.has_line = has_many(spec), .has_task = true}, spec, task);
}

Path path_for(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task) {
    return fill_in(pattern, {.has_line = true, .has_task = true}, spec, task);
}

Path directory_for(const wire::JobSpec& spec, const TaskName& task) {
    if (spec.directory_pattern().empty()) return spec.directory();
    return spec.directory() / path_for(spec.directory_pattern(), spec, task);
}

bool names_line(std::string_view pattern) {
    while (!pattern.empty()) {
        const Placeholder* const found = placeholder_at(pattern, {.has_line = true});
        if (found != nullptr && found->name != kEscape.name) return true;
        pattern.remove_prefix(found != nullptr ? found->name.size() : 1);
    }
    return false;
}

}  // namespace pilot
