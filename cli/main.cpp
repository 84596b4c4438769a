#include "commands/commands.hpp"

int main(int argc, char** argv) {
  using namespace crosstrace::cli;
  return run_program(argc, argv, [](Command& program) {
    for (const auto add : {add_demo,          add_get,     add_run,
                           add_proxy,         add_agent,   add_capture,
                           add_logs,          add_serve,   add_sampling_command,
                           add_import,        add_export,  add_tasks,
                           add_show,          add_view,    add_query,
                           add_live,          add_check,   add_diagnose,
                           add_critical_path, add_compare, add_tracepoints,
                           add_running,       add_backup,  add_restore,
                           add_testbed,       add_sample,  add_self_description})
      add(program);
  });
}
