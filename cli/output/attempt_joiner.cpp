#include "cli/output/attempt_joiner.h"

#include "client/selector.h"

namespace pilot {

void AttemptJoiner::Prefix::add(std::string_view data) {
    size += data.size();
    sum.add(data);
}

void AttemptJoiner::add(wire::OutputPiece piece) {
    if (piece.attempt() == 0) return show_(piece);  // the coordinator does not say
    if (piece.job() != last_.job() || piece.task() != last_.task()) {
        finish();
    } else if (piece.attempt() != last_.attempt()) {
        compared_ = Prefix();
    }
    std::string data = std::move(*piece.mutable_data());
    piece.clear_data();
    last_ = piece;
    if (compared_) {
        const std::size_t count =
            std::min<std::uint64_t>(data.size(), shown_.size - compared_->size);
        compared_->add(std::string_view(data).substr(0, count));
        data.erase(0, count);
        if (compared_->size < shown_.size) return;
        if (compared_->sum.text() != shown_.sum.text()) show_compared();
        compared_.reset();
    }
    if (data.empty()) return;
    shown_.add(data);
    piece.set_data(std::move(data));
    show_(piece);
}

void AttemptJoiner::finish(std::uint32_t attempts) {
    if (shown_.size > 0 && attempts != last_.attempt()) {  // the last attempt has written nothing
        compared_ = Prefix();
        last_.set_attempt(attempts);
    }
    if (compared_) show_compared();
    compared_.reset();
    shown_ = {};
}

void AttemptJoiner::finish() {
    if (shown_.size == 0) return;
    wire::Request request;
    *request.add_selectors() = select_task(last_.job(), last_.task());
    request.mutable_tasks();
    finish(pilot_.ask(request).tasks().at(0).attempts());
}

void AttemptJoiner::show_compared() {
    if (mixed_.empty()) mixed_ = fmt::format("{}.{}", last_.job(), last_.task());
    shown_ = compared_.value();
    wire::Request request;
    *request.add_selectors() = select_task(last_.job(), last_.task());
    request.mutable_output()->add_streams(last_.stream());
    request.mutable_output()->set_attempt(last_.attempt());
    for (std::uint64_t left = shown_.size; left > 0;) {
        wire::Reply reply = pilot_.ask(request);
        for (wire::OutputPiece& piece : *reply.mutable_output()) {
            piece.mutable_data()->resize(std::min<std::uint64_t>(piece.data().size(), left));
            left -= piece.data().size();
            if (!piece.data().empty()) show_(piece);
        }
        if (!reply.has_next()) return;
        *request.mutable_cursor() = reply.next();
    }
}

}  // namespace pilot
