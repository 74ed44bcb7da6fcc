#include "client/advice.h"

#include "common/text.h"
#include "proto/protocol.h"

namespace pilot {

std::string option_naming(const PilotClient& pilot) {
    return " " + shell_join(pilot.address().as_arguments());
}

wire::Reply ask_for_origins(PilotClient& pilot) {
    if (!pilot.coordinator()) return {};
    wire::Request request;
    request.mutable_blocks()->set_with_origins(true);
    return pilot.ask(request);
}

std::string start_command_for(const PilotClient& pilot) {
    PilotClient asker = pilot.clone();
    return "pilot start" + option_naming(pilot) + latest_pilot_options(ask_for_origins(asker));
}

std::string how_to_go_on(const PilotClient& pilot) {
    const auto coordinator = pilot.coordinator();
    if (coordinator && coordinator->state == CoordinatorRecord::State::kDied)
        return fmt::format("`pilot resume{}` goes on with them.", option_naming(pilot));
    return fmt::format("`{}` adds a block.", start_command_for(pilot));
}

void refuse_if_stranded(const wire::Reply& reply, const PilotClient& pilot) {
    if (!reply.has_stranded()) return;
    if (const ReasonCode code = parse_reason_code(reply.obstacle_code());
        reply.stranded() == reply.obstacle() && code != ReasonCode::kHeld) {
        // Another block like the latest would not help.
        fail(ReasonCode::kStranded, "{}\nIts tasks are kept. {}.", reply.obstacle(),
             remedy_for(code));
    }
    fail(ReasonCode::kStranded,
         "nothing is left to run the unfinished tasks: {}\nThey are kept. {}", reply.stranded(),
         how_to_go_on(pilot));
}

}  // namespace pilot
