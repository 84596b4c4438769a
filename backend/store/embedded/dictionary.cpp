#include "store/embedded/dictionary.hpp"

#include "store/embedded/keys.hpp"
#include "store/entries.hpp"

namespace crosstrace::backend {

Result<void> Dictionary::load() {
  if (auto loaded = load<Shape>(keys::kShape); !loaded) return loaded;
  if (auto loaded = load<Process>(keys::kProcess); !loaded) return loaded;
  return db_.for_each(keys::make(keys::kDropped), [this](std::string_view key, std::string_view value) -> Result<void> {
    const auto process = ByteReader(key.substr(1)).fixed<std::uint32_t>();
    if (process >= names_.processes.size()) return corrupt("a count of dropped events");
    ByteReader in(value);
    losses_[process] = {*names_.processes[process], in.fixed<std::uint64_t>(), keys::time_from(in)};
    return {};
  });
}

template <typename Entry>
Result<void> Dictionary::load(char kind) {
  return db_.for_each(keys::make(kind), [&](std::string_view key, std::string_view value) -> Result<void> {
    if (Entry entry; decode_entry(value, entry) && key == keys::make(kind, add(entry))) return {};
    return corrupt("a dictionary");
  });
}

// A failed write may have taken with it earlier ones that were not yet synced.
Result<void> Dictionary::save_if_reopened() {
  const std::lock_guard lock(mutex_);
  if (saved_at_ == db_.reopenings()) return {};
  rocksdb::WriteBatch records;
  for (const auto& [shape, numbered] : shapes_)
    records.Put(keys::make(keys::kShape, numbered.number), encode_entry(shape));
  for (const auto& [process, number] : processes_)
    records.Put(keys::make(keys::kProcess, number), encode_entry(process));
  Result<void> written = db_.write(records);
  if (written) saved_at_ = db_.reopenings();
  return written;
}

Result<void> Dictionary::adopt(ParsedBatch& batch) {
  if (auto done = renumber(std::move(batch.shapes), batch.rows, &ParsedBatch::Row::shape); !done) return done;
  return renumber(std::move(batch.processes), batch.rows, &ParsedBatch::Row::process);
}

// Only those that a row uses are entered.
template <typename Entry>
Result<void> Dictionary::renumber(std::vector<Entry> entries, std::span<ParsedBatch::Row> rows,
                                  std::uint32_t ParsedBatch::Row::*member) {
  constexpr std::uint32_t kUnknown = ~0U;
  std::vector<std::uint32_t> numbers(entries.size(), kUnknown);
  for (ParsedBatch::Row& row : rows) {
    std::uint32_t& number = numbers[row.*member];
    if (number == kUnknown) {
      const std::lock_guard lock(mutex_);
      const auto found = number_of(entries[row.*member]);
      if (!found) return found.error();
      number = *found;
    }
    row.*member = number;
  }
  return {};
}

template <typename Entry>
Result<std::uint32_t> Dictionary::number_of(const Entry& entry) {
  std::string key;
  if constexpr (std::is_same_v<Entry, Shape>) {
    if (const auto known = shapes_.find(entry); known != shapes_.end()) return known->second.number;
    key = keys::make(keys::kShape, static_cast<std::uint32_t>(names_.shapes.size()));
  } else {
    if (const auto known = processes_.find(entry); known != processes_.end()) return known->second;
    key = keys::make(keys::kProcess, static_cast<std::uint32_t>(names_.processes.size()));
  }
  if (auto put = db_.put(key, encode_entry(entry)); !put) return put.error();
  return add(entry);
}

std::uint32_t Dictionary::add(const Shape& shape) {
  auto& [own, numbered] = *shapes_.try_emplace(shape).first;
  numbered = {.shape = &own,
              .number = static_cast<std::uint32_t>(names_.shapes.size()),
              .name = shape_names_.try_emplace(own.name, shape_names_.size()).first->second,
              .kind = own.kind};
  for (const std::string& key : own.keys) {
    const auto [entry, is_new] = keys_.try_emplace(key, keys_.size());
    if (is_new) names_.keys.emplace_back(key);
    numbered.keys.push_back(entry->second);
  }
  names_.shapes.push_back(&numbered);
  copy_.reset();
  return numbered.number;
}

std::uint32_t Dictionary::add(const Process& process) {
  const auto& [own, number] = *processes_.try_emplace(process, names_.processes.size()).first;
  names_.processes.push_back(&own);
  copy_.reset();
  return number;
}

std::shared_ptr<const Names> Dictionary::names() const {
  const std::lock_guard lock(mutex_);
  if (!copy_) copy_ = std::make_shared<const Names>(names_);
  return copy_;
}

Result<void> Dictionary::note_losses(const std::map<Process, std::uint64_t>& dropped, Timestamp arrival) {
  const std::lock_guard lock(mutex_);
  for (const auto& [process, count] : dropped) {
    const auto number = number_of(process);
    if (!number) return number.error();
    if (const auto known = losses_.find(*number); count <= (known != losses_.end() ? known->second.dropped : 0))
      continue;
    std::string value;
    ByteWriter(value).fixed(count).fixed(keys::bits(arrival));
    if (auto put = db_.put(keys::make(keys::kDropped, *number), value); !put) return put;
    losses_[*number] = {process, count, arrival};
  }
  return {};
}

void Dictionary::forget_losses(Timestamp noticed_before) {
  const std::lock_guard lock(mutex_);
  std::erase_if(losses_, [&](const auto& entry) {
    return entry.second.noticed < noticed_before && db_.remove(keys::make(keys::kDropped, entry.first));
  });
}

Catalog Dictionary::catalog() const {
  const std::lock_guard lock(mutex_);
  Catalog catalog;
  for (const NumberedShape* const numbered : names_.shapes) catalog.shapes.push_back(numbered->shape);
  for (const auto& [process, loss] : losses_) catalog.losses.push_back(loss);
  return catalog;
}

}  // namespace crosstrace::backend
