#include "crosstrace/baggage.hpp"

#include "fuzz/fuzz.hpp"

namespace crosstrace::test {

void fuzz(std::string_view input) {
  std::optional<Baggage> baggage = Baggage::decode(input);
  if (!baggage) return;
  const std::string encoded = baggage->encode();
  require(encoded.size() == baggage->encoded_size() && Baggage::decode(encoded) == baggage, "baggage survives a hop");

  Baggage shed = *baggage;
  shed.shed_to(input.size() / 2);
  require(shed.encoded_size() <= input.size() / 2 || shed.tuples().size() <= 1, "baggage is shed until it fits");
  baggage->merge(shed);
  require(Baggage::decode(baggage->encode()) == baggage, "merged baggage survives a hop");
}

}  // namespace crosstrace::test
