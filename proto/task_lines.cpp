#include "proto/task_lines.h"

#include "common/error.h"

namespace pilot {

std::string_view take_line(std::string_view& lines, wire::JobSpec::Kind kind) {
    const bool is_counted = kind == wire::JobSpec::CALL;
    const std::size_t start = is_counted ? 4 : 0;
    std::size_t size = is_counted ? 0 : lines.find('\0');
    for (std::size_t index = 0; index < std::min(start, lines.size()); ++index)
        size |= std::size_t{static_cast<unsigned char>(lines[index])} << (8 * index);
    if (size == std::string_view::npos || start + size > lines.size())
        fail("the job's lines are cut short");
    const std::string_view line = lines.substr(start, size);
    lines.remove_prefix(size + (is_counted ? start : 1));
    return line;
}

}  // namespace pilot
