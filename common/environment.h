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
    Environment set;
    Environment prepended;  // entries added to lists such as PATH
    std::vector<std::string> removed;

    static EnvironmentChange between(const Environment& before, const Environment& after);
    void apply_to(Environment& environment) const;
};

}  // namespace pilot
