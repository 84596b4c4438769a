// The parts of a request's target that may be recorded, whether a shim, a capture or an access log shows it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace crosstrace::http {

// A target that is a whole URL may have a password before its path.
inline std::string_view path_and_query(std::string_view target) {
  const std::size_t scheme_end = target.starts_with('/') ? std::string_view::npos : target.find("://");
  if (scheme_end == std::string_view::npos) return target;
  return target.substr(std::min(target.find_first_of("/?", scheme_end + 3), target.size()));
}

// Without a password, which some clients leave in it.
inline std::string_view recorded_authority(std::string_view authority) {
  return authority.substr(authority.rfind('@') + 1);
}

inline std::string with_query_masked(std::string_view path, bool record_query_strings) {
  const std::size_t query = path.find('?');
  if (record_query_strings || query == std::string_view::npos) return std::string(path);
  return std::string(path.substr(0, query)).append("?***");
}

// The path of a request's target, with its query string masked unless it is to be recorded.
inline std::string recorded_path(std::string_view target, bool record_query_strings) {
  target = path_and_query(target.substr(0, target.find('#')));
  if (!target.starts_with('/') && !target.starts_with('?')) target = recorded_authority(target);
  return with_query_masked(target, record_query_strings);
}

}  // namespace crosstrace::http
