#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pilot {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();
/// Empty if the variable is not set.
std::string value_of(const Environment& environment, std::string_view name);

/// `NAME=VALUE`, each ended by a NUL, as `env -0` prints. Equal environments pack equally.
std::string pack(const Environment& environment);
Environment unpack_environment(std::string_view packed);

/// What a script did to its environment, in a form that can be laid over another one.
struct EnvironmentChange {
    // Both hold only the variables that differ.
    Environment before;
    Environment after;

    static EnvironmentChange between(Environment before, Environment after);

    /// A variable that has the value from before gets the one from after. One with a value of its
    /// own gains and loses the same entries if it is a list, and is replaced if it is not.
    void apply_to(Environment& environment) const;
};

/// Whether a shell sets it by itself as it starts, or changes directory.
bool is_the_shells_own(std::string_view name);

}  // namespace pilot
