#pragma once

#include "common/event_loop.h"
#include "coordinator/catalog.h"
#include "coordinator/core/dispatcher.h"
#include "coordinator/core/fleet.h"
#include "coordinator/gateway.h"
#include "coordinator/journal/journal_thread.h"

namespace pilot {

/// What the parts of the coordinator share. All of it belongs to the event loop's thread.
struct Services {
    const StateDirectory& directory;
    EventLoop& loop;
    Gateway& gateway;
    JournalThread& journal;
    core::Dispatcher& dispatcher;
    core::Fleet& fleet;
    Catalog& catalog;
};

}  // namespace pilot
