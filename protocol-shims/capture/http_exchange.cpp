#include "capture/http_exchange.hpp"

#include "capture/scene.hpp"
#include "http/tracing.hpp"

namespace crosstrace::capture {
namespace {

const WireTracepoint kTracepoint{"wire.http",
                                 Layer::kHttp,
                                 {"method", "authority", "path", "version"},
                                 {"status", "requestBytes", "responseBytes", "grpcStatus", "partial"}};

}  // namespace

void HttpExchange::record_begin(Conversation& conversation, const http::Head& request, const Start& start) {
  Scene& scene = conversation.scene();
  const std::string_view authority = http::recorded_authority(request.headers.get("host"));
  const auto [origin, sighting] =
      conversation.place(start, read_request_context(request.headers), authority.substr(0, authority.rfind(':')));
  const std::string path = http::recorded_path(request.target, scene.settings.record_query_strings);
  begin = scene.recorder.begin(kTracepoint, origin, sighting,
                               {text_or_null(request.method), text_or_null(authority), text_or_null(path),
                                request.version != 0 ? Value(http::version_text(request.version)) : Value()});
}

void HttpExchange::record_end(Conversation& conversation, Timestamp time, std::string_view cause) const {
  const std::string error = cause.empty() ? http::status_error(status, grpc_status) : std::string(cause);
  const Values values{to_value(status), begin ? to_value(body_bytes[kClient]) : Value(), to_value(body_bytes[kServer]),
                      to_value(grpc_status), is_partial};
  Recorder& recorder = conversation.scene().recorder;
  if (begin) {
    recorder.end(kTracepoint, *begin, time, error, values);
  } else {
    const auto [origin, sighting] = conversation.place(response_start, std::nullopt, {});
    recorder.end_alone(kTracepoint, origin, sighting, {Null(), Null(), Null(), Null()}, error, values);
  }
}

}  // namespace crosstrace::capture
