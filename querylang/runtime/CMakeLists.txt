# Expressions and aggregates, without the parser.
crosstrace_library(query_runtime
  SOURCES aggregate.cpp expression.cpp operators.cpp pattern.cpp percentile.cpp result_builder.cpp
  PUBLIC crosstrace::metadata
  PRIVATE absl::flat_hash_map fmt::fmt PkgConfig::re2)
