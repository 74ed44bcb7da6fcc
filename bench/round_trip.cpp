// Prints the median seconds from submitting /bin/true to knowing its end, on an open connection.
// Usage: round_trip N
#include <pilot/session.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, std::next(argv, argc));
    pilot::api::Session session;
    std::vector<double> times(std::stoul(words.at(1)));
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        if (!session.wait(session.submit({.command = {"/bin/true"}}))) return 1;
        time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    std::cout << times.at(times.size() / 2) << '\n';
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
