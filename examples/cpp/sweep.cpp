// An array, and a task that waits for it. Needs a started pilot.
#include <pilot/session.h>

#include <iostream>

int main() try {
    pilot::api::Session session;
    pilot::api::Job sweep;
    sweep.command = {"echo", "case", "{}"};
    sweep.array = "1-3";
    pilot::api::Job summary;
    summary.command = {"echo", "done"};
    summary.after = {session.submit(sweep)};

    const auto last = session.submit(summary);
    const bool has_succeeded = session.wait(last);
    std::cout << session.output(summary.after.front()) << session.output(last);
    return has_succeeded && session.tasks(last).at(0).exit_code == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
