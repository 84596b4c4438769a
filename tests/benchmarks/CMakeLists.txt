add_executable(crosstrace_benchmarks backend_benchmark.cpp reporter_benchmark.cpp)
target_link_libraries(crosstrace_benchmarks PRIVATE crosstrace::backend crosstrace::testbed benchmark::benchmark_main fmt::fmt)
set_target_properties(crosstrace_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
