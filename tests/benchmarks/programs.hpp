// Running whole programs from a benchmark.
#pragma once

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "support/programs.hpp"

namespace crosstrace::test {

struct Timed {
  double seconds = 0;
  double peak_mib = 0;
  std::size_t lines = 0;  // Of its output. Zero if it failed.
};

// `which` is VmRSS for now, or VmHWM for the peak.
inline double memory_mib(pid_t process, const std::string& which) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  double kib = 0;
  for (std::string word; status >> word && word != which + ':';) {
  }
  status >> kib;
  return kib / 1024;
}

// Under GNU time.
inline Timed run_timed(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"time", "-f", "took %e %M"});
  Timed timed;
  auto child = testbed::Child::start({arguments});
  if (!child || child->wait(std::chrono::hours(1)) != 0) return timed;
  std::istringstream(*child->await_line("took ")) >> timed.seconds >> timed.peak_mib;
  timed.peak_mib /= 1024;
  timed.lines = std::ranges::count(child->output(), '\n');
  return timed;
}

}  // namespace crosstrace::test
