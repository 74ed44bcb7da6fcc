#include "cli/commands.h"
#include "cli/line_keeper.h"
#include "cli/remote.h"
#include "cli/terminal.h"

namespace pilot::commands {

int output(Options& options) {
    const Target target(options);
    wire::Request request;
    bool of_stderr = false;
    bool follows = false;
    add_selectors(options, 1, Options::kAnyNumber, request);
    options.flag("--stderr", "Print the tasks' stderr instead of their stdout", of_stderr);
    options.flag("--follow", "Stay with each task until it has ended", follows);
    options.parse();

    request.mutable_output()->add_streams(of_stderr ? wire::STDERR : wire::STDOUT);
    request.mutable_output()->set_follow(follows);
    set_patience(request, kLongPoll);
    LineKeeper lines;
    Remote(target).for_each_page(request, [&](const wire::Reply& reply) {
        std::string page;
        for (const wire::OutputPiece& piece : reply.output()) lines.append(piece, page);
        print(page);
    });
    return 0;
}

}  // namespace pilot::commands
