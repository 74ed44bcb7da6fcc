#include "common/checksum.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>

#include <array>

namespace pilot {

namespace {

constexpr std::size_t kChecksumBytes = 16;

template <typename Storage>
crypto_generichash_state* state_in(Storage& storage) {
    static_assert(sizeof storage >= sizeof(crypto_generichash_state));
    return reinterpret_cast<crypto_generichash_state*>(
        storage.data());  // NOLINT(*-reinterpret-cast)
}

}  // namespace

std::string checksum_of(std::string_view bytes) {
    Checksum sum;
    sum.add(bytes);
    return sum.text();
}

Checksum::Checksum() {
    [[maybe_unused]] static const int initialised = ::sodium_init();  // picks the fastest code
    ::crypto_generichash_init(state_in(state_), nullptr, 0, kChecksumBytes);
}

void Checksum::add(std::string_view bytes) {
    // NOLINTNEXTLINE(*-reinterpret-cast)
    const auto* const data = reinterpret_cast<const unsigned char*>(bytes.data());
    ::crypto_generichash_update(state_in(state_), data, bytes.size());
}

std::string Checksum::text() const {
    Checksum ended = *this;
    std::array<unsigned char, kChecksumBytes> sum{};
    ::crypto_generichash_final(state_in(ended.state_), sum.data(), sum.size());
    return fmt::format("{:02x}", fmt::join(sum, ""));
}

}  // namespace pilot
