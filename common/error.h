#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace pilot {

/// The exit status for every refusal and every failure of pilot itself.
inline constexpr int kExitFailure = 125;

/// A refusal or failure whose message is written for the user: it names the cause.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Like fail(), with the meaning of `errno` appended.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
    const int code = errno;
    fail("{}: {}", fmt::format(format, std::forward<Args>(args)...), describe_errno(code));
}

}  // namespace pilot
