#include "common/checksum.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>

#include <array>

namespace pilot {

std::string checksum_of(std::string_view bytes) {
    [[maybe_unused]] static const int initialised = ::sodium_init();  // picks the fastest code
    std::array<unsigned char, 16> sum{};
    // NOLINTNEXTLINE(*-reinterpret-cast)
    const auto* const data = reinterpret_cast<const unsigned char*>(bytes.data());
    ::crypto_generichash(sum.data(), sum.size(), data, bytes.size(), nullptr, 0);
    return fmt::format("{:02x}", fmt::join(sum, ""));
}

}  // namespace pilot
