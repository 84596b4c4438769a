// What shims need of the reporter beyond its public API.
#pragma once

#include "crosstrace/context.hpp"
#include "crosstrace/internal/link.hpp"

namespace crosstrace {

// For a carrier with room for IDs alone, such as a TCP option. While a live query uses baggage, this marks it as lost,
// so that the query's answer can say so.
Context without_room_for_baggage(Context context);

// As link_from(), in a layer and perhaps with a rule.
void record_link(const Link& link, Layer layer);

}  // namespace crosstrace
