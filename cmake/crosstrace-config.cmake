include(${CMAKE_CURRENT_LIST_DIR}/library-dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
