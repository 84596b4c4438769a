// The API's routes: a request in, a reply out, with no sockets.
#pragma once

#include <string>
#include <string_view>

#include "crosstrace/backend/questions.hpp"
#include "crosstrace/backend/store.hpp"

namespace crosstrace::backend {

struct ApiRequest {
  std::string_view method;
  std::string_view target;
  std::string_view body;
};

struct ApiReply {
  unsigned status = 200;
  std::string body;
  std::string_view content_type = "application/json";
};

ApiReply error_reply(unsigned status, std::string_view message);

// May block for as long as the budget allows. Any thread may call it.
ApiReply route(const ApiRequest& request, Store& store, const Budget& budget);

// Whether the request is one of those that read the store, which may be slow.
bool is_question(const ApiRequest& request);

}  // namespace crosstrace::backend
