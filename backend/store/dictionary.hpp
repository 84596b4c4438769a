// The numbers by which a store's chunks name shapes and processes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/internal/event.hpp"

namespace crosstrace::backend {

// Numbers entries in the order in which they are added. An entry never moves and is never removed.
template <typename Entry>
class Dictionary {
 public:
  std::optional<std::uint32_t> find(const Entry& entry) const {
    const auto found = numbers_.find(entry);
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::uint32_t next_number() const { return static_cast<std::uint32_t>(entries_.size()); }
  void add(Entry entry) { entries_.push_back(&numbers_.emplace(std::move(entry), next_number()).first->first); }
  const std::vector<const Entry*>& entries() const { return entries_; }

 private:
  std::map<Entry, std::uint32_t> numbers_;
  std::vector<const Entry*> entries_;
};

std::string encode_entry(const Shape& shape);
std::string encode_entry(const Process& process);
bool decode_entry(std::string_view bytes, Shape& shape);
bool decode_entry(std::string_view bytes, Process& process);

}  // namespace crosstrace::backend
