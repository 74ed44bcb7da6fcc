#include "coordinator/clients/request_runner.h"

#include "common/error.h"
#include "common/size.h"

namespace pilot {
namespace {

/// Once a connection has more than this in submissions that await the disk, the next is refused.
constexpr std::uint64_t kMaxUnstoredBytes = 256 * kMiB;

}  // namespace

RequestRunner::Respond RequestRunner::responder(const Route& route, std::uint64_t id) {
    return [this, route, id](wire::Reply reply) { sender_.reply(route, id, std::move(reply)); };
}

void RequestRunner::run(const Route& route, wire::Request request, Step step) {
    Respond respond = responder(route, request.id());
    run(route, std::move(request), std::move(step), std::move(respond), /*is_eager=*/false);
}

void RequestRunner::run(const Route& route, wire::Request request, Step step, Respond respond,
                        bool is_eager) {
    const std::uint64_t bytes =
        request.has_submit() || request.has_retry() ? request.ByteSizeLong() : 0;
    if (bytes > 0) add_unstored(route, bytes);
    JournalQueue::Work work = [this, route, bytes, request = std::move(request),
                               step = std::move(step),
                               respond = std::move(respond)](Journal& journal) mutable {
        JournalQueue::Sequel sequel;
        const auto refusal = journal.try_request([&] { sequel = step(journal, request, respond); });
        if (refusal) sequel = [respond, reason = *refusal] { respond(refusal_of(reason)); };
        return [this, route, bytes, sequel = std::move(sequel)] {
            if (bytes > 0) remove_unstored(route, bytes);
            sequel();
        };
    };
    if (is_eager) return queue_.post_eager(std::move(work));
    queue_.post(std::move(work));
}

void RequestRunner::add_unstored(const Route& route, std::uint64_t bytes) {
    if (unstored_bytes_[route] > kMaxUnstoredBytes) {
        fail(
            "this client has more than {} of submissions waiting for the disk; it must await their "
            "replies",
            format_size(kMaxUnstoredBytes));
    }
    unstored_bytes_[route] += bytes;
}

void RequestRunner::remove_unstored(const Route& route, std::uint64_t bytes) {
    unstored_bytes_[route] -= bytes;
    if (unstored_bytes_[route] == 0) unstored_bytes_.erase(route);
}

}  // namespace pilot
