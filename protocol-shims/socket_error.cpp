#include "socket_error.hpp"

#include <cerrno>

#include <boost/asio/error.hpp>
#include <fmt/core.h>

#include "crosstrace/internal/text.hpp"

namespace crosstrace {
namespace {

const char* cause_of(int error_number) {
  switch (error_number) {
    case ECONNREFUSED: return "refused";
    case ETIMEDOUT: return "timeout";
    case ECONNRESET:
    case EPIPE: return "reset";
    case EHOSTUNREACH:
    case ENETUNREACH: return "unreachable";
    case ECANCELED:
    case EBADF: return "cancelled";
    case EADDRINUSE: return "in use";
    case EACCES:
    case EPERM: return "denied";
    case EMFILE:
    case ENFILE: return "no descriptors";
    default: return "failed";
  }
}

}  // namespace

Error socket_error(std::string_view action, const Endpoint& place, boost::system::error_code code) {
  const bool closed = code == boost::asio::error::eof;
  return {fmt::format("cannot {} {}: {}", action, to_string(place),
                      closed ? "it closed the connection" : lower_case(code.message())),
          closed ? "closed" : cause_of(code.value())};
}

Error socket_error(std::string_view action, const Endpoint& place, int error_number) {
  return socket_error(action, place, {error_number, boost::system::system_category()});
}

}  // namespace crosstrace
