#include "coordinator/core/dispatch/histories.h"

namespace pilot::core {

History Histories::at(Position position) const {
    const auto run = runs_.upper_bound(position);
    return run != runs_.end() && run->second.begin <= position ? run->second.history : History{};
}

Position Histories::end_of_run(Position position) const {
    const auto run = runs_.upper_bound(position);
    if (run == runs_.end()) return Range::everything().end;
    return run->second.begin <= position ? run->first : run->second.begin;
}

void Histories::set(Range tasks, const History& history) {
    erase(tasks);
    const auto before = runs_.find(tasks.begin);
    if (before != runs_.end() && before->second.history == history) {
        tasks.begin = before->second.begin;
        runs_.erase(before);
    }
    runs_[tasks.end] = {tasks.begin, history};
}

void Histories::erase(Range tasks) {
    auto run = runs_.upper_bound(tasks.begin);
    while (run != runs_.end() && run->second.begin < tasks.end) {
        if (run->second.begin < tasks.begin) runs_[tasks.begin] = run->second;
        if (run->first > tasks.end) {
            run->second.begin = tasks.end;
            return;
        }
        run = runs_.erase(run);
    }
}

void Histories::update(const Histories& other) {
    for (const auto& [end, run] : other.runs_) set({run.begin, end}, run.history);
}

}  // namespace pilot::core
