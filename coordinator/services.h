#pragma once

#include "common/event_loop.h"
#include "coordinator/catalog.h"
#include "coordinator/core/planner.h"
#include "coordinator/disk_space.h"
#include "coordinator/gateway.h"
#include "coordinator/journal/journal_thread.h"
#include "coordinator/relays.h"

namespace pilot {

/// What the parts of the coordinator share. All of it belongs to the event loop's thread.
struct Services {
    const StateDirectory& directory;
    DiskSpace& disk;
    EventLoop& loop;
    Gateway& gateway;
    Relays& relays;
    JournalThread& journal;
    core::Dispatcher& dispatcher;
    core::Fleet& fleet;
    core::Planner& planner;
    Catalog& catalog;
};

}  // namespace pilot
