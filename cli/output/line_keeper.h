#pragma once

#include <array>
#include <string>

#include "proto/client.pb.h"
#include "proto/protocol.h"

namespace pilot {

/// Keeps the lines of a task's ranks apart where one of them has left its last line unfinished.
class LineKeeper {
public:
    void append(const wire::OutputPiece& piece, std::string& text) {
        std::uint64_t& open = open_by_.at(static_cast<std::size_t>(piece.stream()));
        if (open != kNobody && open != piece.writer() &&
            open / kWritersPerTask == piece.writer() / kWritersPerTask)
            text += '\n';
        text += piece.data();
        open = piece.data().ends_with('\n') ? kNobody : piece.writer();
    }

private:
    static constexpr std::uint64_t kNobody = ~std::uint64_t{0};
    std::array<std::uint64_t, 2> open_by_{kNobody, kNobody};  // for each stream
};

}  // namespace pilot
