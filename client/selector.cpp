#include "client/selector.h"

#include "common/error.h"
#include "common/text.h"

namespace pilot {

wire::Selector parse_selector(std::string_view text) {
    wire::Selector selector;
    if (text == "all" || text == "last") {
        selector.set_kind(text == "all" ? wire::Selector::ALL : wire::Selector::LAST);
        return selector;
    }
    const auto mark = text.find_first_of(".-");
    const auto first = parse_number<std::uint64_t>(text.substr(0, mark));
    const auto second =
        mark == std::string_view::npos ? first : parse_number<std::uint64_t>(text.substr(mark + 1));
    if (!first || !second)
        fail("'{}' is not a selector; write a job (7), a task (7.42), jobs (3-9), last or all",
             text);
    if (mark != std::string_view::npos && text[mark] == '.') return select_task(*first, *second);
    if (*second < *first) fail("the jobs '{}' run backwards", text);
    selector.set_first(*first);
    selector.set_last(*second);
    return selector;
}

wire::Selector select_job(JobId job) {
    wire::Selector selector;
    selector.set_first(job);
    selector.set_last(job);
    return selector;
}

wire::Selector select_task(JobId job, std::uint64_t task) {
    wire::Selector selector = select_job(job);
    selector.set_kind(wire::Selector::TASK);
    selector.set_task(task);
    return selector;
}

}  // namespace pilot
