#include "crosstrace/internal/sink.hpp"

namespace crosstrace {

bool is_url(std::string_view place) { return place.find("://") != std::string_view::npos; }

Result<std::unique_ptr<Sink>> open_sink(const std::string& to) {
  return is_url(to) ? open_http_sink(to) : open_file_sink(to);
}

}  // namespace crosstrace
