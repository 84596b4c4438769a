# The installed CMake package: find_package(crosstrace).

include(CMakePackageConfigHelpers)
set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/crosstrace)

install(EXPORT crosstrace NAMESPACE crosstrace:: FILE targets.cmake DESTINATION ${destination})
write_basic_package_version_file(crosstrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/crosstrace-config.cmake cmake/library-dependencies.cmake
              ${PROJECT_BINARY_DIR}/crosstrace-config-version.cmake
        DESTINATION ${destination})
