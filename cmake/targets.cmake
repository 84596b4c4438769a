# crosstrace_library(NAME [INSTALL [WITHOUT_HEADERS]] SOURCES ... [PUBLIC libraries...] [PRIVATE libraries...])
#
# Makes the calling folder the library crosstrace::NAME. Other folders see only its include/, and only if they link it,
# which is how the build keeps the direction of dependencies. INSTALL makes it part of the installed package, with its
# headers except those under internal/.
function(crosstrace_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INSTALL;WITHOUT_HEADERS" "" "SOURCES;PUBLIC;PRIVATE")
  set(target crosstrace_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(crosstrace::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  set(headers ${CMAKE_CURRENT_SOURCE_DIR}/include)
  if(EXISTS ${headers})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${headers}> PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  if(arg_INSTALL)
    install(TARGETS ${target} EXPORT crosstrace INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    if(EXISTS ${headers} AND NOT arg_WITHOUT_HEADERS)
      install(DIRECTORY ${headers}/ TYPE INCLUDE PATTERN internal EXCLUDE)
    endif()
  endif()
endfunction()

# Compiles a .proto file of the calling folder into the library crosstrace::NAME.
function(crosstrace_protobuf name file)
  cmake_path(GET file STEM stem)
  cmake_path(GET file PARENT_PATH folder)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}.pb)
  add_custom_command(
    OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/${folder} --cpp_out=. ${stem}.proto
    DEPENDS ${file})
  target_sources(crosstrace_${name} PRIVATE ${generated}.cc)
  target_include_directories(crosstrace_${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  set_source_files_properties(${generated}.cc PROPERTIES COMPILE_OPTIONS -w)
endfunction()
