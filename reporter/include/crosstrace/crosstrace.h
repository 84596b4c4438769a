/* The reporter, for C and for languages that call C. docs/instrumenting.md has an example.
 *
 * Any thread may call any function. An operation or a context is for one thread at a time. Every function takes NULL
 * for a handle and then does nothing, so a program need not check whether it is being traced. */
#ifndef CROSSTRACE_CROSSTRACE_H
#define CROSSTRACE_CROSSTRACE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reporting. NULL stands for $CROSSTRACE_TO and $CROSSTRACE_SERVICE. What is left is sent at exit(). */

/* Gives NULL, or why it failed: a text that lasts until this thread's next call. */
const char* crosstrace_start(const char* to, const char* service);
/* False if the time runs out before all has been delivered. */
bool crosstrace_flush(int64_t milliseconds);
void crosstrace_stop(void);

/* The values of fields. Text is copied before a call returns. */

typedef enum crosstrace_type {
  CROSSTRACE_NULL,
  CROSSTRACE_BOOL,
  CROSSTRACE_INT,
  CROSSTRACE_REAL,
  CROSSTRACE_TEXT,
  CROSSTRACE_NANOSECONDS
} crosstrace_type;

typedef struct crosstrace_value {
  crosstrace_type type;
  int64_t integer; /* Of a text, its length in bytes. */
  double real;
  const char* text;
} crosstrace_value;

crosstrace_value crosstrace_bool(bool value);
crosstrace_value crosstrace_int(int64_t value);
crosstrace_value crosstrace_real(double value);
crosstrace_value crosstrace_text(const char* value);
crosstrace_value crosstrace_nanoseconds(int64_t value);

/* Tracepoints. Make each once; it lasts as long as the process. */

typedef struct crosstrace_tracepoint crosstrace_tracepoint;
typedef struct crosstrace_operation crosstrace_operation;

/* `fields` are their names, with commas between them. NULL if there are more than 254. */
const crosstrace_tracepoint* crosstrace_define(const char* name, const char* fields);
/* Whether anything listens, and so whether values are worth working out. */
bool crosstrace_enabled(const crosstrace_tracepoint* tracepoint);

/* These two take values for the first fields. */
void crosstrace_emit(const crosstrace_tracepoint* tracepoint, const crosstrace_value* values, size_t count);
/* NULL if nothing needs its end. Outside any task it starts one, which lasts until it ends. */
crosstrace_operation* crosstrace_begin(const crosstrace_tracepoint* tracepoint, const crosstrace_value* values,
                                       size_t count);
/* Takes NULL or a short cause such as "timeout", and values for the last fields. It frees the operation. */
void crosstrace_end(crosstrace_operation* operation, const char* error, const crosstrace_value* values, size_t count);

/* Contexts. Each thread has a current one, which its events follow. */

typedef struct crosstrace_context crosstrace_context;

/* A branch of the current context, for work that runs beside it. */
crosstrace_context* crosstrace_fork(void);
/* Exchanges `context` with the thread's current one. A second call changes back. */
void crosstrace_swap(crosstrace_context* context);
/* The current context's next event follows all on `branch` too. It frees the branch. */
void crosstrace_join(crosstrace_context* branch);
void crosstrace_free(crosstrace_context* context);

/* Links from other tasks. crosstrace/link.hpp says what each kind means. */

typedef enum crosstrace_link_kind {
  CROSSTRACE_FILLED,
  CROSSTRACE_REUSED,
  CROSSTRACE_SUBMITTED,
  CROSSTRACE_TRIGGERED,
  CROSSTRACE_WAITED,
  CROSSTRACE_READ
} crosstrace_link_kind;

typedef struct crosstrace_origin {
  uint64_t task_high, task_low, event;
} crosstrace_origin;

/* The current context's latest event, to keep beside what its task leaves behind. */
crosstrace_origin crosstrace_here(void);
void crosstrace_link_from(crosstrace_origin origin, crosstrace_link_kind kind);

/* The context in HTTP headers, or in any other names and values. */

typedef struct crosstrace_header {
  const char* name;
  const char* value;
} crosstrace_header;

typedef void (*crosstrace_header_writer)(const char* name, const char* value, void* user);

/* A client calls these two, within the operation that makes the request. */
void crosstrace_write_request(crosstrace_header_writer write, void* user);
void crosstrace_read_response(const crosstrace_header* headers, size_t count);
/* A server calls these two. The context is that of the request, or of a new task if it has none. */
crosstrace_context* crosstrace_read_request(const crosstrace_header* headers, size_t count);
void crosstrace_write_response(crosstrace_header_writer write, void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
