// An operation as two LTTng events. LTTng's macros include this file several times.

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER disk
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_provider.h"

#if !defined(CROSSTRACE_LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define CROSSTRACE_LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(disk, begin,
    LTTNG_UST_TP_ARGS(const char*, file, const char*, device, int64_t, offset, int64_t, bytes),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_string(file, file)
                        lttng_ust_field_string(device, device)
                        lttng_ust_field_integer(int64_t, offset, offset)
                        lttng_ust_field_integer(int64_t, bytes, bytes)))
LTTNG_UST_TRACEPOINT_EVENT(disk, end, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
