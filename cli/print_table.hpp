// Tables on standard output.
#pragma once

#include "crosstrace/query/table.hpp"
#include "flags.hpp"

namespace crosstrace::cli {

// Its warnings go to standard error.
void print_table(const query::Table& table, Format format);

}  // namespace crosstrace::cli
