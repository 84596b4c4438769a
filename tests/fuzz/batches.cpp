// A batch of reports, as it is and also before compression, which would otherwise hide it from mutation.

#include <zstd.h>

#include "crosstrace/internal/batch.hpp"
#include "fuzz/fuzz.hpp"

namespace crosstrace::test {

void fuzz(std::string_view input) {
  std::string compressed(::ZSTD_compressBound(input.size()), '\0');
  compressed.resize(::ZSTD_compress(compressed.data(), compressed.size(), input.data(), input.size(), 1));
  for (const std::string_view batch : {input, std::string_view(compressed)}) {
    EventBatch events;
    if (!decode_batch(batch, events, {.batch_bytes = 1 << 20})) continue;
    BatchEncoder encoder;
    for (const Event& event : events.events) encoder.add(event);
    EventBatch again;
    require(decode_batch(encoder.finish(), again) && again.events.size() == events.events.size(),
            "what was taken can be sent on");
  }
}

}  // namespace crosstrace::test
