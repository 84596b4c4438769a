add_subdirectory(runtime)

crosstrace_library(querylang
  SOURCES calls.cpp check.cpp diagnostic.cpp expression_parser.cpp join_parser.cpp lexer.cpp parser.cpp
          plan.cpp quantity.cpp rules.cpp suggestion.cpp token_stream.cpp
  PUBLIC crosstrace::query_runtime
  PRIVATE absl::strings absl::time fmt::fmt)
