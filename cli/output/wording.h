// States and outcomes in words.
#pragma once

#include <string>

#include "proto/client.pb.h"

namespace pilot {

/// Of a job's failures, only so many are spelled out, each with so many lines of its stderr.
inline constexpr std::size_t kFailuresShown = 10;
inline constexpr std::size_t kTailLinesShown = 5;

std::string name_of(wire::TaskState state);
std::string name_of(wire::BlockRow::State state);
std::string name_of(wire::PoolRow::State state);
wire::TaskState parse_task_state(const std::string& name);

std::uint64_t total_of(const wire::Counts& counts);
std::uint64_t unfinished_of(const wire::Counts& counts);
double finished_fraction(const wire::Counts& counts);
/// Of a job with these counts.
wire::TaskState state_of(const wire::Counts& counts);
/// What keeps a job's tasks waiting, or from finishing, other than busy workers; else empty.
std::string hindrance_of(const wire::JobRow& job);
std::string remarks_on(const wire::BlockRow& block);
/// "3 waiting, 2 failed"
std::string describe(const wire::Counts& counts);

/// Why the task's latest attempt did not succeed, such as "exit 3"; else empty.
std::string cause_of(const wire::TaskRow& task);
/// The cause, and the last line of the task's stderr.
std::string reason_of(const wire::TaskRow& task);
/// "task 7.42 failed on node1: exit 3", followed by up to `tail_lines` of its stderr.
std::string describe_failure(const wire::TaskRow& task, std::size_t tail_lines);
std::string describe_leftovers(const wire::TaskRow& task);

/// "24 workers on 3 nodes"
std::string describe_workers(const wire::BlockRow& block);

}  // namespace pilot
