#include "benchmarks/peers/pair.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <fmt/core.h>

namespace crosstrace::test {
namespace {

constexpr const char* kLine = "{:<52} {:>12}  {:<20} {:>12}  {:>6} {:<18} {}\n";

double median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return (numbers[numbers.size() / 2] + numbers[(numbers.size() - 1) / 2]) / 2;
}

std::string three_digits(double number) {
  return number < 100 ? fmt::format("{:#.3g}", number) : fmt::format("{:.0f}", number);
}

}  // namespace

std::int64_t Effort::of(std::int64_t usual) const {
  return std::max<std::int64_t>(1, std::llround(scale * static_cast<double>(usual)));
}

void print_heading() { fmt::print(kLine, "work", "Crosstrace", "beside", "", "ratio", "range", "goal"); }

void compare(int rounds, const std::vector<Cost>& costs, const Side& ours, const Side& other) {
  std::vector<std::vector<double>> our_rounds;
  std::vector<std::vector<double>> other_rounds;
  for (int round = 0; round < rounds; ++round) {
    if (round % 2 == 0) our_rounds.push_back(ours());
    other_rounds.push_back(other());
    if (round % 2 == 1) our_rounds.push_back(ours());
  }

  for (std::size_t i = 0; i < costs.size(); ++i) {
    std::vector<double> our_costs;
    std::vector<double> other_costs;
    std::vector<double> ratios;
    for (int round = 0; round < rounds; ++round) {
      our_costs.push_back(our_rounds[round].at(i));
      other_costs.push_back(other_rounds[round].at(i));
      ratios.push_back(other_costs.back() / our_costs.back());
    }
    const Cost& cost = costs[i];
    const auto [least, most] = std::ranges::minmax(ratios);
    fmt::print(kLine, cost.work, three_digits(median(our_costs)) + ' ' + cost.unit, cost.other,
               three_digits(median(other_costs)) + ' ' + cost.unit, three_digits(median(ratios)),
               three_digits(least) + " to " + three_digits(most), cost.goal);
  }
  std::fflush(stdout);
}

void require_equal(const std::string& what, const std::string& found, const std::string& expected) {
  if (found != expected)
    throw std::runtime_error(fmt::format("{}: expected {:.300}, but found {:.300}", what, expected, found));
}

void require_equal(const std::string& what, std::int64_t found, std::int64_t expected) {
  require_equal(what, std::to_string(found), std::to_string(expected));
}

OnCore::OnCore(Which which) {
  cpu_set_t one{};
  CPU_SET(static_cast<int>(which), &one);
  if (::sched_getaffinity(0, sizeof before_, &before_) != 0 || ::sched_setaffinity(0, sizeof one, &one) != 0)
    throw std::runtime_error("the benchmarks need cores 0 and 1");
}

OnCore::~OnCore() { ::sched_setaffinity(0, sizeof before_, &before_); }

}  // namespace crosstrace::test
