#include "crosstrace/backend/ingest.hpp"

#include "crosstrace/internal/batch.hpp"

namespace crosstrace::backend {

Result<std::size_t> ingest(Store& store, std::string_view batch, const Limits& limits) {
  EventBatch decoded;
  if (auto read = decode_batch(batch, decoded, limits); !read) return read.error();
  if (auto stored = store.append(decoded, std::chrono::system_clock::now()); !stored) return stored.error();
  return decoded.events.size();
}

}  // namespace crosstrace::backend
