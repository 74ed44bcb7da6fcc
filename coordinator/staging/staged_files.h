// The coordinator's side of staging, on the disk. Every function blocks, and throws.
#pragma once

#include "proto/staging.h"

namespace pilot {

/// Lists or reads what lies at `source`.
void serve_input(const Path& source, const wire::Transfer& request, wire::TransferReply& reply);

/// An output arrives under another name, on the file system where it is to lie. A node can make
/// only files and folders there, so no name that it gives leads out.
struct IncomingFile {
    Path destination;
    std::string tag;  // that no other arrival has
    unsigned umask = 0;
    std::uint32_t attempt = 1;
    std::vector<Path> logs;  // the task's stdout and stderr, by their names below the destination

    void write(const wire::Transfer& request) const;
    /// Throws if something is in its way.
    void check() const;
    /// Gives it its name. A folder that exists keeps the files that are not replaced.
    void commit() const;
    void discard() const;

private:
    Path draft() const;
};

}  // namespace pilot
