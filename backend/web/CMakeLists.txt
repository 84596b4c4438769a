# Builds served.html and saved.html, which api/pages.cpp takes into the program.
find_program(NODE node REQUIRED)
find_program(NPM npm REQUIRED)

set(installed ${PROJECT_SOURCE_DIR}/node_modules/.package-lock.json)
add_custom_command(
  OUTPUT ${installed}
  COMMAND ${NPM} ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
  DEPENDS ${PROJECT_SOURCE_DIR}/package-lock.json
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Installing the page's libraries")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.ts *.tsx *.css *.js *.json)
add_custom_command(
  OUTPUT served.html saved.html
  COMMAND ${NODE} ${CMAKE_CURRENT_SOURCE_DIR}/build.js ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${sources} ${installed} ${PROJECT_SOURCE_DIR}/docs/rules/common.rules
  COMMENT "Building the page")
add_custom_target(crosstrace_pages DEPENDS served.html saved.html)
