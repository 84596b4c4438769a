// Small instrumented servers, for the demo and for tests.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "crosstrace/http.hpp"

namespace crosstrace::testbed {

struct WebSample {
  std::vector<std::string> calls;  // Base URLs. Each request's target is asked of all of them at once.
  Duration work{};                 // How long it then works on their answers, in a `Sample.Work`.
};

// Answers with the request's target, and then the bodies of its calls.
Result<ServicePtr> listen_web_sample(const asio::any_io_executor& executor, const Endpoint& local, WebSample sample);

// Knows these names, and no others.
Result<ServicePtr> listen_dns_sample(const asio::any_io_executor& executor, const Endpoint& local,
                                     std::multimap<std::string, Address> records);

}  // namespace crosstrace::testbed
