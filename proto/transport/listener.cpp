#include "proto/transport/listener.h"

#include <array>
#include <map>

#include "common/text.h"
#include "proto/protocol.h"
#include "proto/transport/socket_group.h"

namespace pilot {
namespace {

constexpr std::string_view kClientRole = "client";
constexpr int kLingerMilliseconds = 1000;  // lets the last replies out

std::string decode_key(const std::string& text) {
    std::array<std::uint8_t, 32> key{};
    if (text.size() != 40 || zmq_z85_decode(key.data(), text.c_str()) == nullptr)
        fail("a public key is damaged");
    return {key.begin(), key.end()};
}

}  // namespace

struct Listener::Sockets {
    zmq::context_t context;
    zmq::socket_t gate{context, zmq::socket_type::rep};
    zmq::socket_t router{context, zmq::socket_type::router};
    SocketGroup group;
    SocketGroup::Member gate_member{group, gate};
    SocketGroup::Member router_member{group, router};
    std::map<std::string, std::string> roles;  // by raw public key: kClientRole, or a block's id
    /// Any use of the router may take the signal of a message from its descriptor.
    bool may_have_messages = false;

    /// Begins a message, unless that connection is gone.
    bool address(const Route& route) try {
        may_have_messages = true;
        return send_frame(router, zmq::message_t(route), /*is_last=*/false);
    } catch (const zmq::error_t& error) {
        if (error.num() != EHOSTUNREACH) throw;
        return false;
    }

    /// Answers ZeroMQ's authentication requests (RFC 27).
    void check_keys() {
        for (auto request = receive_frames(gate); !request.empty();
             request = receive_frames(gate)) {
            const bool is_curve = request.size() == 7 && request[5].to_string_view() == "CURVE";
            const auto role = is_curve ? roles.find(request[6].to_string()) : roles.end();
            const bool known = role != roles.end();
            const std::array<std::string, 5> reply{"1.0", request.at(1).to_string(),
                                                   known ? "200" : "400", "",
                                                   known ? role->second : ""};
            for (const std::string& frame : reply)
                send_frame(gate, zmq::message_t(frame), /*is_last=*/false);
            send_frame(gate, zmq::message_t(), /*is_last=*/true);
        }
    }
};

Listener::Listener(const KeyPair& keys) : sockets_(std::make_unique<Sockets>()) {
    // Without a handler at this address, ZeroMQ would admit any key.
    sockets_->gate.set(zmq::sockopt::linger, 0);
    sockets_->gate.bind("inproc://zeromq.zap.01");

    zmq::socket_t& router = sockets_->router;
    router.set(zmq::sockopt::curve_server, true);
    router.set(zmq::sockopt::curve_secretkey, keys.secret_key);
    router.set(zmq::sockopt::zap_domain, "pilot");
    router.set(zmq::sockopt::router_mandatory, true);
    router.set(zmq::sockopt::sndhwm, 0);  // each message answers one, or is bounded by a window
    router.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
    router.set(zmq::sockopt::backlog, 4096);
    router.set(zmq::sockopt::linger, kLingerMilliseconds);
}

Listener::~Listener() = default;

void Listener::reset(const KeyPair& keys) {
    Listener fresh(keys);
    fresh.sockets_->roles = std::move(sockets_->roles);
    sockets_ = std::move(fresh.sockets_);
}

void Listener::admit_client(const std::string& public_key) {
    sockets_->roles[decode_key(public_key)] = kClientRole;
}

void Listener::admit_block(const std::string& public_key, BlockId block) {
    sockets_->roles[decode_key(public_key)] = std::to_string(block);
}

std::string Listener::bind(const std::string& address, std::uint16_t port) try {
    const bool is_v6 = address.find(':') != std::string::npos;
    sockets_->may_have_messages = true;
    sockets_->router.set(zmq::sockopt::ipv6, is_v6);
    sockets_->router.bind(fmt::format("tcp://{}:{}", is_v6 ? "[" + address + "]" : address,
                                      port == 0 ? "*" : std::to_string(port)));
    return sockets_->router.get(zmq::sockopt::last_endpoint);
} catch (const zmq::error_t& error) {
    fail("cannot listen on {}: {}", address, error.what());
}

int Listener::descriptor() const { return sockets_->group.descriptor(); }

void Listener::on_readable() {
    sockets_->check_keys();
    sockets_->may_have_messages = true;
}

std::optional<Listener::Message> Listener::receive() {
    while (sockets_->may_have_messages) {
        auto frames = receive_frames(sockets_->router);
        if (frames.empty()) break;
        const char* const role = zmq_msg_gets(frames.back().handle(), "User-Id");
        if (frames.size() < 2 || frames.size() > (kMaxMessageBytes / kFrameBytes) + 2 ||
            role == nullptr)
            continue;
        const auto block = parse_number<BlockId>(role);
        if (block || role == kClientRole) {
            return Message{.route = frames[0].to_string(),
                           .block = block,
                           .bytes = join_frames(std::span(frames).subspan(1))};
        }
    }
    sockets_->may_have_messages = false;
    return std::nullopt;
}

bool Listener::send(const Route& route, const std::string& bytes) {
    return sockets_->address(route) && send_in_frames(sockets_->router, bytes);
}

void Listener::send_shared(const Route& route, const SharedBytes& bytes) {
    if (sockets_->address(route)) send_in_place(sockets_->router, bytes);
}

}  // namespace pilot
