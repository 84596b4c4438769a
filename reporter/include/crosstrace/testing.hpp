// Assertions over the tasks that a GoogleTest test has produced. docs/assertions.md has an example.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ostream>
#include <stdexcept>
#include <string>
#include <system_error>

#include <gmock/gmock.h>

#include "crosstrace/reporter.hpp"

namespace crosstrace {

// While it exists, this process reports to a temporary file.
class RecordedTasks {
 public:
  RecordedTasks() : folder_(std::filesystem::temp_directory_path() / "crosstrace-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), folder_);
    if (const auto started = start_reporting({.to = file()}); !started)
      throw std::runtime_error(started.error().message);
  }
  RecordedTasks(const RecordedTasks&) = delete;
  RecordedTasks& operator=(const RecordedTasks&) = delete;
  ~RecordedTasks() {
    stop_reporting();
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string file() const { return folder_ + "/tasks.xtr"; }

  // Whether all of the assertions hold. It throws if they cannot be checked, so that no test passes for that.
  bool satisfy(const std::string& rules, std::string& report) const {
    flush_reports();
    std::ofstream(folder_ + "/rules") << rules;
    const int status = run_check();
    std::getline(std::ifstream(folder_ + "/report"), report, '\0');
    if (!WIFEXITED(status) || WEXITSTATUS(status) > 1) throw std::runtime_error(report);
    return WEXITSTATUS(status) == 0;
  }

  friend std::ostream& operator<<(std::ostream& out, const RecordedTasks& /*tasks*/) {
    return out << "the recorded tasks";
  }

 private:
  int run_check() const {
    const char* const chosen = std::getenv("CROSSTRACE_PROGRAM");
    std::array<std::string, 4> words{chosen != nullptr ? chosen : "crosstrace", "check", folder_ + "/rules", file()};
    const std::array<char*, 5> arguments{words[0].data(), words[1].data(), words[2].data(), words[3].data()};
    const std::string report = folder_ + "/report";
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, report.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = 0;
    const int error = ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
      throw std::system_error(error, std::generic_category(), "cannot run " + words[0] + " (set CROSSTRACE_PROGRAM)");
    int status = -1;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
  }

  std::string folder_;
};

// NOLINTNEXTLINE(readability-identifier-naming): matchers are named so.
MATCHER_P(Satisfy, rules, negation ? "break an assertion" : "satisfy the assertions") {
  std::string report;
  const bool all_hold = arg.satisfy(rules, report);
  *result_listener << '\n' << report;
  return all_hold;
}

}  // namespace crosstrace
