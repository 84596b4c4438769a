// Has ClickHouse do the counting and summing of a grouped query without joins.
#pragma once

#include "crosstrace/backend/store.hpp"
#include "store/clickhouse/client.hpp"

namespace crosstrace::backend::clickhouse {

// As TaskSource::summarize().
Result<bool> aggregate(const Client& client, const query::Output& output, const Scan& scan, const AlikeVisitor& visit);

}  // namespace crosstrace::backend::clickhouse
