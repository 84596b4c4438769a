# Expressions and aggregates, without the parser.
crosstrace_library(query_runtime
  SOURCES aggregate.cpp distinct_count.cpp expression.cpp histogram.cpp key.cpp operators.cpp pattern.cpp percentile.cpp
          result_builder.cpp subnet.cpp
  PUBLIC crosstrace::metadata
  PRIVATE absl::btree absl::flat_hash_map fmt::fmt PkgConfig::re2 PkgConfig::xxhash)
