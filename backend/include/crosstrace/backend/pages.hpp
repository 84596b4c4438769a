// The web page, which backend/web is built into.
#pragma once

#include <string>
#include <string_view>

#include "crosstrace/backend/diagnosis.hpp"
#include "crosstrace/backend/json.hpp"

namespace crosstrace::backend {

// It asks the API for all that it shows.
std::string_view served_page();

// One file that shows some tasks, and needs no server.
class SavedPage {
 public:
  // Given the options, the JSON of a Diagnosis.
  using Diagnoser = std::function<Result<json::value>(const DiagnosisOptions&)>;

  Result<void> add(const TaskTree& tree, const Diagnoser& diagnoser);
  std::string html() const;

 private:
  json::value tasks_ = json::array();
};

}  // namespace crosstrace::backend
