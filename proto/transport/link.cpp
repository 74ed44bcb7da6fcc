#include "proto/transport/link.h"

#include <sys/socket.h>

#include <array>
#include <bit>
#include <cstring>

#include "common/error.h"

namespace pilot {
namespace {

using Length = std::uint32_t;

}  // namespace

void Link::send(const google::protobuf::MessageLite& message) {
    add(message);
    flush();
}

void Link::add(const google::protobuf::MessageLite& message) {
    const auto length = static_cast<Length>(message.ByteSizeLong());
    const auto prefix = std::bit_cast<std::array<char, sizeof length>>(length);
    outgoing_.append(prefix.data(), prefix.size());
    if (!message.AppendToString(&outgoing_)) fail("a message within the node is too large");
}

void Link::flush() {
    while (is_backed_up()) {
        const ssize_t count = ::send(socket_.get(), &outgoing_[written_],
                                     outgoing_.size() - written_, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (count < 0) break;
        written_ += static_cast<std::size_t>(count);
    }
    outgoing_.clear();
    if (outgoing_.capacity() > kMiB) outgoing_.shrink_to_fit();
    written_ = 0;
}

bool Link::fill() {
    incoming_.erase(0, std::exchange(taken_, 0));
    std::array<char, 128 * kKiB> buffer;
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    incoming_.append(buffer.data(), static_cast<std::size_t>(count));
    return true;
}

bool Link::take(google::protobuf::MessageLite& message) {
    Length length = 0;
    if (incoming_.size() - taken_ < sizeof length) return false;
    std::memcpy(&length, &incoming_[taken_], sizeof length);
    const std::size_t start = taken_ + sizeof length;
    if (incoming_.size() - start < length) return false;
    if (!message.ParseFromArray(&incoming_[start], static_cast<int>(length)))
        fail("a message within the node is damaged");
    taken_ = start + length;
    return true;
}

}  // namespace pilot
