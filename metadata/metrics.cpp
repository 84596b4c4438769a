#include "crosstrace/internal/metrics.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

namespace crosstrace {
namespace {

// It changes only before main().
std::map<std::string_view, const Metric*>& all_metrics() {
  static std::map<std::string_view, const Metric*> all;
  return all;
}

}  // namespace

Metric::Metric(std::string_view name, std::string_view type, std::string_view help)
    : name_(name), type_(type), help_(help) {
  all_metrics()[name_] = this;
}

std::string Metric::text_of(const std::vector<std::string_view>& prefixes) {
  std::string text;
  for (const auto& entry : all_metrics()) {
    const Metric& metric = *entry.second;
    if (std::ranges::none_of(prefixes, [&](std::string_view each) { return metric.name_.starts_with(each); })) continue;
    const std::string name = fmt::format("crosstrace_{}", metric.name_);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, metric.help_, metric.type_);
    metric.write_samples(name, text);
  }
  return text;
}

Counter::Counter(std::string_view name, std::string_view help, std::string_view label,
                 std::initializer_list<std::string_view> values)
    : Metric(name, name.ends_with("_total") ? "counter" : "gauge", help),
      label_(label),
      values_(values),
      counts_(values.size()) {}

void Counter::write_samples(const std::string& name, std::string& text) const {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const std::string labels = label_.empty() ? "" : fmt::format("{{{}=\"{}\"}}", label_, values_[i]);
    text += fmt::format("{}{} {}\n", name, labels, counts_[i].load());
  }
}

void DurationHistogram::add(Duration duration) {
  const auto* const bound = std::ranges::lower_bound(kBounds, std::chrono::duration<double>(duration).count());
  counts_[bound - kBounds.begin()].fetch_add(1, std::memory_order_relaxed);
  sum_.fetch_add(duration.count(), std::memory_order_relaxed);
}

void DurationHistogram::write_samples(const std::string& name, std::string& text) const {
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name, i < kBounds.size() ? fmt::to_string(kBounds[i]) : "+Inf",
                        count);
  }
  text += fmt::format("{0}_sum {1}\n{0}_count {2}\n", name, static_cast<double>(sum_) / 1e9, count);
}

}  // namespace crosstrace
