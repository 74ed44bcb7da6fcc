#include "proto/transport/connection_file.h"

#include <zmq.h>

#include <array>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"

namespace pilot {

// NOLINTNEXTLINE(misc-const-correctness): within the macro
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Connection, endpoints, server_key, secret_key,
                                                directory)

namespace {

constexpr std::size_t kKeyLength = 40;
using KeyText = std::array<char, kKeyLength + 1>;

}  // namespace

KeyPair KeyPair::generate() {
    KeyText public_text{};
    KeyText secret_text{};
    if (zmq_curve_keypair(public_text.data(), secret_text.data()) != 0)
        fail_errno("cannot make CURVE keys");
    return {.public_key = public_text.data(), .secret_key = secret_text.data()};
}

KeyPair KeyPair::from_secret(const std::string& secret_key) {
    KeyText public_text{};
    if (secret_key.size() != kKeyLength ||
        zmq_curve_public(public_text.data(), secret_key.c_str()) != 0) {
        fail("a secret key is damaged");
    }
    return {.public_key = public_text.data(), .secret_key = secret_key};
}

Connection read_connection_file(const Path& path) try {
    auto connection = nlohmann::json::parse(read_file(path)).get<Connection>();
    if (connection.server_key.size() != kKeyLength || connection.secret_key.size() != kKeyLength) {
        fail("{} holds a damaged key", path.native());
    }
    return connection;
} catch (const nlohmann::json::exception& error) {
    // The library's own words would quote the file, and so the key.
    fail("{} is not a connection file (JSON error {})", path.native(), error.id);
}

std::string text_of(const Connection& connection) {
    return nlohmann::json(connection)
               .dump(2, ' ', false, nlohmann::json::error_handler_t::replace) +
           "\n";
}

void write_connection_file(const Path& path, const Connection& connection) {
    write_private_json(path, text_of(connection));
}

std::uint16_t port_of(std::string_view endpoint) {
    return parse_number<std::uint16_t>(split(endpoint, ':').back()).value_or(0);
}

std::string address_of(std::string_view endpoint) {
    std::string_view address = endpoint.substr(0, endpoint.rfind(':'));
    address.remove_prefix(address.rfind('/') + 1);
    return std::string(address.starts_with('[') ? address.substr(1, address.size() - 2) : address);
}

bool is_loopback(std::string_view endpoint) {
    const std::string address = address_of(endpoint);
    return address.starts_with("127.") || address == "::1";
}

}  // namespace pilot
