#include "proto/placeholders.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "common/text.h"
#include "proto/parameters.h"

namespace pilot {
namespace {

/// What a placeholder is filled from.
struct Facts {
    const TaskName& task;
    const wire::JobSpec& spec;

    /// Returns the line, or the padded number.
    std::string item() const {
        if (spec.kind() == wire::JobSpec::EACH_LINE) return std::string(task.line);
        return fmt::format("{:0{}}", task.number, std::max(spec.digits(), 1U));
    }

    /// A folder may be listed with a slash at its end.
    Path path() const {
        const Path whole = item();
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
    {"{}", [](const Facts& facts) { return facts.item(); }},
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

/// In a job that has `slurm_variables`, this stands for a plain `{`.
constexpr std::string_view kBrace = "{brace}";

/// Returns the value of a placeholder that only such a job has, which stands for one of Slurm's
/// patterns. It is given without its braces, as `NAME` or as `NAME:WIDTH`.
std::optional<std::string> slurm_value_of(std::string_view placeholder, const wire::JobSpec& spec,
                                          const TaskName& task) {
    const auto parts = split(placeholder, ':');
    if (parts.front() == "node") return std::string(task.node.substr(0, task.node.find('.')));
    const auto width = parts.size() == 1 ? 1 : parse_number<std::uint8_t>(parts.back()).value_or(0);
    const auto numbers = std::to_array<std::pair<std::string_view, std::uint64_t>>({
        {"serial", spec.first_serial() + task.position},
        {"first_serial", spec.first_serial()},
        {"task", task.number},
        {"last_digit", task.number % 10},
        {"rank", task.rank},
        {"node_index", task.node_index},
        {"restarts", std::max(task.attempt, 1U) - 1},
    });
    for (const auto& [name, number] : numbers) {
        if (name == parts.front() && width > 0) return fmt::format("{:0{}}", number, width);
    }
    return std::nullopt;
}

struct Scope {
    bool has_line = false;
    bool has_task = false;
    bool is_path = false;
};

const Placeholder* placeholder_at(std::string_view text, Scope scope) {
    const auto is_here = [&](const Placeholder& each) { return text.starts_with(each.name); };
    if (const auto* const found = std::ranges::find_if(kOfTheLine, is_here);
        scope.has_line && found != kOfTheLine.end())
        return found;
    const auto* const found = std::ranges::find_if(kOfTheTask, is_here);
    return scope.has_task && found != kOfTheTask.end() ? found : nullptr;
}

/// Returns what stands between the brace at the start of the text and the next closing one. That is
/// empty if another brace opens first.
std::string_view name_at(std::string_view text) {
    const std::size_t end = text.find_first_of("{}", 1);
    return end != std::string_view::npos && text[end] == '}' ? text.substr(1, end - 1) : "";
}

/// Returns the name of a `{{name}}` at the start of the text, or else an empty string.
std::string_view doubled_name_at(std::string_view text) {
    if (!text.starts_with("{{")) return "";
    const std::string_view name = name_at(text.substr(1));
    return !name.empty() && text.substr(name.size() + 2).starts_with("}}") ? name : "";
}

/// What the start of a text becomes, and how long that start is.
using Replacement = std::pair<std::string, std::size_t>;

std::optional<Replacement> slurm_replacement_at(std::string_view text, Scope scope,
                                                const Facts& facts) {
    if (text.starts_with(kBrace)) return Replacement("{", kBrace.size());
    const std::string_view name = name_at(text);
    const auto value = scope.has_task ? slurm_value_of(name, facts.spec, facts.task) : std::nullopt;
    return value ? std::optional(Replacement(*value, name.size() + 2)) : std::nullopt;
}

std::optional<Replacement> parameter_at(std::string_view text, bool follows_dollar,
                                        const Facts& facts) {
    const auto value_of = [&](std::string_view name) {
        return value_of_parameter(facts.spec, name, facts.task.number, facts.task.line);
    };
    if (const std::string_view name = doubled_name_at(text);
        is_placeholder_like(name) || value_of(name))
        return Replacement(text.substr(1, name.size() + 2), name.size() + 4);
    const std::string_view name = name_at(text);
    auto value = follows_dollar ? std::nullopt : value_of(name);
    return value ? std::optional(Replacement(std::move(*value), name.size() + 2)) : std::nullopt;
}

Replacement replacement_at(std::string_view text, Scope scope, bool follows_dollar,
                           const Facts& facts) {
    if (const Placeholder* const found = placeholder_at(text, scope))
        return {found->value(facts), found->name.size()};
    std::optional<Replacement> found;
    if (facts.spec.slurm_variables()) found = slurm_replacement_at(text, scope, facts);
    if (!found && facts.spec.has_sweep()) found = parameter_at(text, follows_dollar, facts);
    return std::move(found).value_or(Replacement("{", 1));
}

std::string fill_in(std::string_view text, Scope scope, const wire::JobSpec& spec,
                    const TaskName& task) {
    if (spec.kind() == wire::JobSpec::CALL) return std::string(text);
    std::string filled;
    bool follows_value = false;
    const auto add_text = [&](std::string_view part) {
        if (scope.is_path && follows_value && filled.empty() && part.starts_with('/')) filled = ".";
        filled.append(part);
    };
    for (auto brace = text.find('{'); brace != std::string_view::npos; brace = text.find('{')) {
        const std::string_view before = text.substr(0, brace);
        const auto [value, length] =
            replacement_at(text.substr(brace), scope, before.ends_with('$'), {task, spec});
        add_text(before);
        filled.append(value);
        follows_value = true;
        text.remove_prefix(brace + length);
    }
    add_text(text);
    return filled;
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

std::string path_text_for(std::string_view pattern, const wire::JobSpec& spec,
                          const TaskName& task) {
    return fill_in(pattern, {.has_line = true, .has_task = true, .is_path = true}, spec, task);
}

Path path_for(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task) {
    return path_text_for(pattern, spec, task);
}

Path directory_for(const wire::JobSpec& spec, const TaskName& task) {
    if (spec.directory_pattern().empty()) return spec.directory();
    return spec.directory() / path_for(spec.directory_pattern(), spec, task);
}

std::string literal(std::string_view text) { return replace_all(text, "{", "{brace}"); }

bool names_line(std::string_view pattern) {
    while (!pattern.empty()) {
        const Placeholder* const found = placeholder_at(pattern, {.has_line = true});
        if (found != nullptr && found->name != kEscape.name) return true;
        pattern.remove_prefix(found != nullptr ? found->name.size() : 1);
    }
    return false;
}

bool is_task_placeholder(std::string_view name, const wire::JobSpec& spec) {
    const std::string text = fmt::format("{{{}}}", name);
    const Scope scope{.has_task = true};
    return placeholder_at(text, scope) != nullptr ||
           (spec.slurm_variables() && slurm_replacement_at(text, scope, {TaskName(), spec}));
}

std::string_view without_format(std::string_view text) {
    const std::size_t mark = text.find_last_of(":!");
    if (mark == std::string_view::npos) return text;
    std::string_view format = text.substr(mark + 1);
    const bool has_type = !format.empty() && std::string_view("deEfFgGrs%").find(format.back()) !=
                                                 std::string_view::npos;
    if (has_type) format.remove_suffix(1);
    // A plain number, as in `{temp:3}`, is more likely a value in YAML.
    const bool is_format = format.find_first_not_of("0123456789.<>^+") == std::string_view::npos &&
                           (has_type || (format.size() > 1 && !format.starts_with("0.") &&
                                         format.find_first_of("0.<>^") == 0));
    return is_format ? text.substr(0, mark) : text;
}

bool is_placeholder_like(std::string_view text) {
    const std::string_view word = without_format(text);
    const auto is_letter = [](unsigned char letter) {
        return std::isalpha(letter) != 0 || letter == '_' || letter >= 0x80;
    };
    return !word.empty() && is_letter(static_cast<unsigned char>(word.front())) &&
           !word.ends_with('-') && std::ranges::all_of(word, [&](unsigned char letter) {
               return is_letter(letter) || std::isdigit(letter) != 0 || letter == '-';
           });
}

std::vector<BracedName> braced_names(std::string_view pattern) {
    std::vector<BracedName> names;
    for (auto at = pattern.find('{'); at != std::string_view::npos;
         at = pattern.find('{', at + 1)) {
        const std::string_view before = pattern.substr(0, at);
        const std::string_view name = name_at(pattern.substr(at));
        const bool is_doubled = at > 0 && !doubled_name_at(pattern.substr(at - 1)).empty();
        if (!name.empty() && !is_doubled && !before.ends_with('$')) names.push_back({name, before});
    }
    return names;
}

}  // namespace pilot
