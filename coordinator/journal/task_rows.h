#pragma once

#include "coordinator/journal/selection.h"

namespace pilot {

wire::TaskRow task_row(Journal& journal, TaskId task);

/// The first task at or after `from`, in its job, that is waiting or running.
std::optional<Position> first_unfinished(Journal& journal, TaskId from);

/// A page of the selected tasks.
void list_tasks(Journal& journal, const Selection& selection, const wire::Request& request,
                wire::Reply& reply);

}  // namespace pilot
