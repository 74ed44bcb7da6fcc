#pragma once

#include "coordinator/clients/request_runner.h"

namespace pilot {

/// Takes one request to submit. It must either throw, or see that the function is called once.
using TakeSubmission = std::function<void(wire::Request, RequestRunner::Respond)>;

/// Makes a request of each job in a `submit_many`, and responds once all have their replies. If it
/// throws, none has been taken.
void split_submissions(wire::Request request, RequestRunner::Respond respond,
                       const TakeSubmission& take);

}  // namespace pilot
