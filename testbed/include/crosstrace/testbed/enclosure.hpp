// Namespaces around a whole testbed, so that none of its processes or mounts can outlast it.
#pragma once

#include <functional>
#include <string>

#include "crosstrace/testbed/run_folder.hpp"
#include "crosstrace/testbed/scenario.hpp"

namespace crosstrace::testbed {

// Runs `work` in a new process, as root of new namespaces, and gives its result as an exit status. All that it starts
// is killed when it returns, or when this process dies. It gets this one's SIGINT, SIGTERM and SIGHUP, blocked. The
// caller must have no other thread.
Result<int> run_enclosed(const std::function<int()>& work);
// Whether one of those signals has come while it ran.
bool was_interrupted();

// Runs a command on a host of the testbed that is up in `folder`, with this process's streams, and gives its status.
Result<int> run_on_host(const RunFolder& folder, const std::string& host, const Words& command);

}  // namespace crosstrace::testbed
