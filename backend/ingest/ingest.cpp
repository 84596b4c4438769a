#include "crosstrace/backend/ingest.hpp"

#include "crosstrace/internal/batch.hpp"

namespace crosstrace::backend {

Result<std::size_t> ingest(Store& store, std::string_view batch, const Limits& limits) {
  EventBatch decoded;
  if (auto read = decode_batch(batch, decoded, limits); !read) return read.error();
  if (auto stored = store.append(decoded, std::chrono::system_clock::now()); !stored) return stored.error();
  return decoded.events.size();
}

Result<void> ingest(Store& store, const EventBatch& events, const Limits& limits) {
  BatchEncoder encoder(limits);
  for (const auto& [process, dropped] : events.dropped) encoder.set_dropped(process, dropped);
  for (const Event& event : events.events) {
    encoder.add(event);
    if (!encoder.full() && &event != &events.events.back()) continue;
    if (auto stored = ingest(store, encoder.finish(), limits); !stored) return stored.error();
  }
  return {};
}

}  // namespace crosstrace::backend
