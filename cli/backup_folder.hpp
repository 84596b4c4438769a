// What `backup` writes and `restore` reads: files of reports, and last the one that lists them with the settings.
#pragma once

#include <string>

namespace crosstrace::cli {

inline constexpr const char* kBackupIndex = "backup.json";
inline constexpr int kBackupVersion = 1;

inline std::string backup_part(std::int64_t number) { return "reports-" + std::to_string(number) + ".xtr"; }

}  // namespace crosstrace::cli
