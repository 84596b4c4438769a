# A project of a user's, which knows only a git URL.
cmake_minimum_required(VERSION 3.25)
project(fetched LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(crosstrace GIT_REPOSITORY ${URL} GIT_TAG main)
FetchContent_MakeAvailable(crosstrace)

add_executable(example ${EXAMPLE})
target_link_libraries(example PRIVATE crosstrace::reporter)
