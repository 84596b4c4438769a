#include "capture/analyzer.hpp"

#include <unistd.h>

#include <array>

#include <fmt/core.h>
#include <net/if.h>

namespace crosstrace::capture {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
constexpr std::size_t kMostVantagesAtSite = 4096;  // The interfaces past these share one.
constexpr std::size_t kLeastHeldInAll = 128 << 20;

std::string vantage_name(const Site& site, std::string_view interface, std::uint32_t index) {
  if (index == 0) return interface.empty() ? site.host : fmt::format("{}:{}", site.host, interface);
  std::array<char, IF_NAMESIZE> name{};
  if (site.is_this_host && ::if_indextoname(index, name.data()) != nullptr)
    return fmt::format("{}:{}", site.host, name.data());
  return fmt::format("{}:if{}", site.host, index);
}

template <typename Visitor>
void for_each_vantage(Site& site, Visitor visit) {
  for (auto& [interface, by_index] : site.vantages) {
    for (auto& [index, vantage] : by_index) visit(*vantage);
  }
}

}  // namespace

Analyzer::Analyzer(const Settings& settings, Clocks clocks, EventBatch& into)
    : settings_(settings),
      budgets_{{settings.limits.out_of_order_bytes, std::max(kLeastHeldInAll, settings.limits.out_of_order_bytes)}},
      merger_(into, clocks == Clocks::kOne ? 3s : 30s, settings.remembered()) {}

void Analyzer::add(Site& site, const Frame& frame) {
  Tally& tally = site.tally;
  ++tally.packets;
  if (frame.bytes.is_cut()) {
    ++tally.cut;
    tally.snap_length = std::max(tally.snap_length, frame.bytes.kept.size());
  }
  advance(site, frame.time);
  const Unwrapped unwrapped = unwrap_link(frame.link_type, frame.bytes);
  if (unwrapped.kind == Unwrapped::kUnknownLink) ++tally.of_unknown_link[frame.link_type];
  if (unwrapped.kind == Unwrapped::kMalformed) ++tally.malformed;
  if (unwrapped.kind == Unwrapped::kIp)
    vantage_of(site, frame.interface, unwrapped.interface_index).add(unwrapped, frame.time);
}

Vantage& Analyzer::vantage_of(Site& site, std::string_view interface, std::uint32_t index) {
  if (const auto named = site.vantages.find(interface); named != site.vantages.end()) {
    if (const auto known = named->second.find(index); known != named->second.end()) return *known->second;
  }
  if (site.vantage_count >= kMostVantagesAtSite && (!interface.empty() || index != 0)) return vantage_of(site, {}, 0);
  ++site.vantage_count;
  if (++vantages_ > 1) merger_.pin_released_tasks();
  const Process process{site.host, settings_.service, site.is_this_host ? "crosstrace" : "",
                        site.is_this_host ? ::getpid() : 0};
  return *(site.vantages[std::string(interface)][index] = std::make_unique<Vantage>(
               settings_, budgets_, site.tally, merger_, process, vantage_name(site, interface, index)));
}

void Analyzer::advance(Site& site, Timestamp now) {
  if (std::chrono::abs(now - site.advanced_at) >= kTick) {
    site.advanced_at = now;
    // A file that has ended waits for no more, while the others go on.
    for (Site& each : sites_) for_each_vantage(each, [&](Vantage& vantage) { vantage.advance(now); });
  }
  merger_.advance(now);
}

void Analyzer::finish(const std::function<void()>& relieve) {
  // Every connection is put into its task before any more is released.
  for (Site& site : sites_) for_each_vantage(site, [&](Vantage& vantage) { vantage.begin_all(); });
  for (Site& site : sites_) {
    for_each_vantage(site, [&](Vantage& vantage) {
      vantage.finish([&] {
        merger_.flush();
        relieve();
      });
    });
  }
  merger_.flush();
  relieve();
}

}  // namespace crosstrace::capture
