#pragma once

#include "coordinator/clients/request_runner.h"
#include "coordinator/commit_pipeline.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/journal/jobs.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/read/selection.h"

namespace pilot {

/// Serves the requests that put tasks into the queue or take them out. Each is answered once its
/// effect is on disk.
class JobService {
public:
    /// Enters a stored job into memory, or what has changed of it.
    using Enqueue = std::function<void(LiveJob)>;

    JobService(RequestRunner& requests, core::Dispatcher& dispatcher, CommitPipeline& pipeline,
               Enqueue enqueue)
        : requests_(requests),
          dispatcher_(dispatcher),
          pipeline_(pipeline),
          enqueue_(std::move(enqueue)) {}

    /// Unless `disk_trouble` is empty, it only confirms a job that was stored before.
    void submit(const Route& route, wire::Request request, const std::string& disk_trouble,
                RequestRunner::Respond send_reply);
    void retry(const Route& route, wire::Request request);
    void update(const Route& route, wire::Request request);
    /// With kRequeue, it ends only the attempts.
    void cancel(const Route& route, wire::Request request, core::CancelCause cause);
    /// Serves `hold` and `release`. It calls `then` once the dispatcher has the change.
    void change_holds(const Route& route, wire::Request request, std::function<void()> then);

private:
    RequestRunner& requests_;
    core::Dispatcher& dispatcher_;
    CommitPipeline& pipeline_;
    Enqueue enqueue_;
    /// Submissions share this, since it reads every node. Only the journal's thread uses it.
    std::optional<Feasibility> feasibility_;
};

/// The selected tasks, and the whole of each selected job that is unfinished.
std::vector<wire::TaskRange> task_ranges_of(const Selection& selection,
                                            const core::Dispatcher& dispatcher);

}  // namespace pilot
