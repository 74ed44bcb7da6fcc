#include "worker/mpi/pmix_link.h"

namespace pilot {
namespace {

// libpmix keeps about 3 KiB for each rank that has connected, and far less for each world.
constexpr std::uint64_t kWearOfConnection = 16;
constexpr std::uint64_t kMaxWear = 512 * kWearOfConnection;

}  // namespace

void PmixLink::join(const std::string& nspace, const wire::ToPmix::Register& world,
                    Handler handler) {
    ++wear_;
    worlds_[nspace] = std::move(handler);
    wire::ToPmix message;
    message.set_nspace(nspace);
    *message.mutable_register_world() = world;
    send(message);
}

void PmixLink::leave(const std::string& nspace) {
    worlds_.erase(nspace);
    wire::ToPmix message;
    message.set_nspace(nspace);
    message.set_deregister(true);
    send(message);
}

void PmixLink::hear() {
    if (peer_.is_gone()) return;
    peer_.hear<wire::FromPmix>([&](const wire::FromPmix& message) {
        if (message.connected()) wear_ += kWearOfConnection;
        if (const auto world = worlds_.find(message.nspace()); world != worlds_.end())
            world->second(&message);
    });
    if (!peer_.is_gone()) return;
    for (const auto& [nspace, handler] : worlds_) handler(nullptr);
}

bool PmixLink::is_spent() const { return peer_.is_gone() || wear_ >= kMaxWear; }

void PmixLink::listen() {
    peer_.when_readable([this] {
        hear();
        listen();
    });
}

}  // namespace pilot
