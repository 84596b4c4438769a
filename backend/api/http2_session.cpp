#include "api/http2_session.hpp"

#include <array>
#include <utility>
#include <vector>

namespace crosstrace::backend {
namespace {

constexpr std::uint32_t kMostStreams = 64;
constexpr std::int32_t kWindow = 4 << 20;
constexpr std::size_t kBodiesHeld = 2;  // Of the largest size, on all of a connection's streams.

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

std::vector<nghttp2_nv> fields_of(const ApiReply::Fields& fields) {
  const auto bytes_of = [](const std::string& text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> all;
  for (const auto& [name, value] : fields)
    all.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  return all;
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& self(void* user) { return *static_cast<Http2Session*>(user); }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size, std::uint8_t /*flags*/,
                       void* user) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    Request& request = self(user).arriving_[frame->hd.stream_id];
    const std::string_view key = text_of(name, name_size);
    const std::string_view text = text_of(value, value_size);
    if (key == ":method") request.method = text;
    if (key == ":path") request.target = text;
    if (key == "content-type") request.content_type = text;
    if (key == "content-encoding" || key == "grpc-encoding") request.coding = text;
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t stream,
                     const std::uint8_t* data, std::size_t size, void* user) {
    self(user).add_data(stream, text_of(data, size));
    return 0;
  }

  static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    Http2Session& session = self(user);
    const bool ends = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                      (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (auto request = ends ? session.arriving_.extract(frame->hd.stream_id) : decltype(arriving_)::node_type()) {
      session.arriving_bytes_ -= request.mapped().body.size();
      session.whole_.emplace_back(std::move(request.mapped())).stream = request.key();
    }
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t stream, std::uint32_t /*error*/, void* user) {
    self(user).forget(stream);
    self(user).responses_.erase(stream);
    return 0;
  }

  static ssize_t read_body(nghttp2_session* session, std::int32_t stream, std::uint8_t* into, std::size_t room,
                           std::uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
    auto& [reply, sent] = self(user).responses_.at(stream);
    const std::size_t size = reply.body.copy(reinterpret_cast<char*>(into), room, sent);
    if ((sent += size) == reply.body.size()) {
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      const auto trailers = fields_of(reply.trailers);
      if (!trailers.empty() && nghttp2_submit_trailer(session, stream, trailers.data(), trailers.size()) == 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return static_cast<ssize_t>(size);
  }
};

Http2Session::Http2Session(std::size_t max_body) : max_body_(max_body) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session* session = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::on_frame);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::on_close);
  const int status = nghttp2_session_server_new(&session, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  if (status != 0) throw std::bad_alloc();
  session_.reset(session);

  const std::array<nghttp2_settings_entry, 2> settings{
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindow}}};
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, kWindow);
}

void Http2Session::receive(std::string_view bytes) {
  has_failed_ |=
      nghttp2_session_mem_recv(session_.get(), reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()) < 0;
}

// A client sends a refused stream again.
void Http2Session::add_data(std::int32_t stream, std::string_view data) {
  const auto found = arriving_.find(stream);
  if (found == arriving_.end() || found->second.is_too_big) return;
  Request& request = found->second;
  if (request.body.size() + data.size() > max_body_) {
    arriving_bytes_ -= std::exchange(request.body, std::string()).size();
    request.is_too_big = true;
  } else if (arriving_bytes_ + data.size() > kBodiesHeld * max_body_) {
    forget(stream);
    nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, stream, NGHTTP2_REFUSED_STREAM);
  } else {
    request.body += data;
    arriving_bytes_ += data.size();
  }
}

void Http2Session::forget(std::int32_t stream) {
  if (const auto request = arriving_.extract(stream)) arriving_bytes_ -= request.mapped().body.size();
}

std::optional<Http2Session::Request> Http2Session::take_request() {
  if (whole_.empty()) return std::nullopt;
  Request request = std::move(whole_.front());
  whole_.pop_front();
  return request;
}

void Http2Session::respond(std::int32_t stream, ApiReply reply) {
  if (nghttp2_session_get_stream_local_close(session_.get(), stream) != 0) return;  // The client has given up.
  ApiReply::Fields head = reply.headers();
  head.emplace(head.begin(), ":status", std::to_string(reply.status));
  const auto fields = fields_of(head);
  const nghttp2_data_provider body{.read_callback = Callbacks::read_body};
  responses_[stream] = {std::move(reply)};
  nghttp2_submit_response(session_.get(), stream, fields.data(), fields.size(), &body);
}

std::string Http2Session::take_output() {
  std::string output;
  const std::uint8_t* bytes = nullptr;
  ssize_t size = 0;
  while ((size = nghttp2_session_mem_send(session_.get(), &bytes)) > 0) output += text_of(bytes, size);
  has_failed_ |= size < 0;
  return output;
}

bool Http2Session::is_over() const {
  return has_failed_ ||
         (nghttp2_session_want_read(session_.get()) == 0 && nghttp2_session_want_write(session_.get()) == 0);
}

}  // namespace crosstrace::backend
