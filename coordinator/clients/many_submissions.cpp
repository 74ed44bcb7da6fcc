#include "coordinator/clients/many_submissions.h"

#include <memory>

#include "common/error.h"

namespace pilot {
namespace {

/// Other clients wait while a request is split.
constexpr int kMaxSubmissions = 1000;

/// Gathers the replies in the order of the submissions, whatever the order of their arrival.
class Replies {
public:
    Replies(int count, RequestRunner::Respond respond)
        : missing_(count), respond_(std::move(respond)) {
        for (int index = 0; index < count; ++index) all_.add_replies();
    }

    void set(int index, wire::Reply reply) {
        *all_.mutable_replies(index) = std::move(reply);
        if (--missing_ == 0) respond_(std::move(all_));
    }

private:
    wire::Reply all_;
    int missing_;
    RequestRunner::Respond respond_;
};

wire::Request extract_submission(wire::Request& whole, int index) {
    wire::Request request;
    wire::Submit& submit = *request.mutable_submit();
    // The bytes are freed at once, since a job may be very large.
    if (const std::string bytes = std::move(*whole.mutable_submit_many()->mutable_submits(index));
        !submit.ParseFromString(bytes))
        fail("the coordinator cannot read the submission");
    if (submit.spec().owner() != 0) fail("a job that has an owner needs a request of its own");
    submit.set_environment(whole.submit_many().environment());
    if (whole.has_caller()) *request.mutable_caller() = whole.caller();
    return request;
}

}  // namespace

void split_submissions(wire::Request request, RequestRunner::Respond respond,
                       const TakeSubmission& take) {
    const int count = request.submit_many().submits_size();
    if (count < 1 || count > kMaxSubmissions)
        fail("a request may hold from 1 to {} submissions, not {}", kMaxSubmissions, count);
    const auto replies = std::make_shared<Replies>(count, std::move(respond));
    for (int index = 0; index < count; ++index) {
        try {
            take(extract_submission(request, index),
                 [replies, index](wire::Reply reply) { replies->set(index, std::move(reply)); });
        } catch (const std::exception& error) {
            replies->set(index, refusal_of(as_error(error)));
        }
    }
}

}  // namespace pilot
