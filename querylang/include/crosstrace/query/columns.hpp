// What a chart, or a link from a row to a task, needs of a query's columns.
#pragma once

#include <cstddef>
#include <vector>

#include "crosstrace/query/plan.hpp"

namespace crosstrace::query {

// Those that are computed from a group's keys alone.
std::vector<std::size_t> key_columns(const Output& output);

// Adds a last column, which has one of the tasks that each row comes from.
void add_example_column(Plan& plan);

// Makes its aggregates estimates of what was there before sampling. After each column that is a count or a sum comes
// one with its 95% margin of error.
Result<void> weigh(Plan& plan);

}  // namespace crosstrace::query
