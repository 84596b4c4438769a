// For shims that read a context from a carrier with room for its IDs alone, such as a TCP option.
#pragma once

#include "crosstrace/context.hpp"

namespace crosstrace {

// While a live query uses baggage, this marks it as lost, so that the query's answer can say so.
Context without_room_for_baggage(Context context);

}  // namespace crosstrace
