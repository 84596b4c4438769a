cmake_minimum_required(VERSION 3.25)
project(crosstrace VERSION 0.1.0 LANGUAGES CXX)

option(CROSSTRACE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CROSSTRACE_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
set(CROSSTRACE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(metadata)
add_subdirectory(querylang)
add_subdirectory(reporter)
add_subdirectory(protocol-shims)
add_subdirectory(backend)
add_subdirectory(testbed)
add_subdirectory(cli)

if(CROSSTRACE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/package.cmake)
