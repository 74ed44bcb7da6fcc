#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "common/file.h"

namespace pilot {

/// For EXPECT_THAT on a lambda.
inline auto refuses_with(const std::string& words) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

class TemporaryDirectory {
public:
    TemporaryDirectory() {
        std::string pattern = std::filesystem::temp_directory_path() / "pilot-test-XXXXXX";
        path_ = ::mkdtemp(pattern.data());
    }
    TemporaryDirectory(const TemporaryDirectory&) = delete;
    TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
    ~TemporaryDirectory() { std::filesystem::remove_all(path_); }

    const Path& path() const { return path_; }

private:
    Path path_;
};

/// The same draws for the same seed, with any standard library.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
    bool one_in(std::uint64_t chances) { return below(chances) == 0; }

private:
    std::mt19937_64 engine_;
};

}  // namespace pilot
