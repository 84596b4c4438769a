// A scenario's DNS records, in the forms that its name servers read.
#pragma once

#include <map>
#include <string>

#include "crosstrace/testbed/scenario.hpp"

namespace crosstrace::testbed {

inline constexpr const char* kHostsFile = "hosts";
inline constexpr const char* kRootHintsFile = "root.hints";

inline std::string zone_file(const std::string& zone) { return (zone == "." ? "root." : "_." + zone) + "zone"; }

// By their names. Each zone that an nsd serves has the records under it, and delegates the zones below it.
std::map<std::string, std::string> name_files(const Scenario& scenario, const Records& records);

}  // namespace crosstrace::testbed
