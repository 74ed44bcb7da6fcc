#include "worker/mpi/collectives.h"

#include <algorithm>

namespace pilot {

void Collectives::fence(const std::string& key, const std::vector<std::uint32_t>& parts,
                        std::string data, Callback done) {
    if (parts.size() == 1) return done(data);
    Series& series = fences_[key];
    wire::Exchange exchange;
    *exchange.mutable_id() = id_;
    exchange.mutable_fence()->set_key(key);
    exchange.mutable_fence()->set_round(++series.rounds);
    exchange.mutable_fence()->mutable_parts()->Add(parts.begin(), parts.end());
    exchange.set_data(std::move(data));
    if (series.open.empty()) send_(exchange);
    series.open.push_back({std::move(exchange), std::move(done)});
}

void Collectives::fetch(std::uint32_t rank, std::uint32_t owner, Callback done) {
    wire::Exchange exchange;
    *exchange.mutable_id() = id_;
    exchange.mutable_fetch()->set_rank(rank);
    exchange.mutable_fetch()->set_asker(own_part_);
    exchange.mutable_fetch()->set_owner(owner);
    send_(exchange);
    fetches_.emplace(rank, Open{std::move(exchange), std::move(done)});
}

void Collectives::answer(wire::Exchange::Fetch question, const std::string& data) const {
    wire::Exchange exchange;
    *exchange.mutable_id() = id_;
    question.set_is_answer(true);
    *exchange.mutable_fetch() = std::move(question);
    exchange.set_data(data);
    send_(exchange);
}

void Collectives::receive(const wire::Exchange& exchange) {
    if (exchange.has_fetch()) {
        while (const auto open = fetches_.extract(exchange.fetch().rank()))
            open.mapped().done(exchange.data());
        return;
    }
    Series& series = fences_[exchange.fence().key()];
    if (exchange.fence().is_settled()) {
        series.is_settled |= series.last_completed &&
                             series.last_completed->fence().round() == exchange.fence().round();
        return;
    }
    if (series.open.empty() || series.open.front().sent.fence().round() != exchange.fence().round())
        return;
    Open completed = std::move(series.open.front());
    series.open.pop_front();
    wire::Exchange confirmation;
    *confirmation.mutable_id() = id_;
    *confirmation.mutable_fence() = completed.sent.fence();
    confirmation.mutable_fence()->set_is_confirmation(true);
    send_(confirmation);
    series.last_completed = std::move(completed.sent);
    series.last_completed->mutable_fence()->set_is_repetition(true);
    series.is_settled = false;
    if (!series.open.empty()) send_(series.open.front().sent);
    completed.done(exchange.data());
}

bool Collectives::is_settled() const {
    return std::ranges::all_of(fences_,
                               [](const auto& series) { return series.second.is_settled; });
}

void Collectives::repeat() const {
    for (const auto& [key, series] : fences_) {
        if (series.last_completed) send_(*series.last_completed);
        if (!series.open.empty()) send_(series.open.front().sent);
    }
    for (const auto& [rank, open] : fetches_) send_(open.sent);
}

}  // namespace pilot
