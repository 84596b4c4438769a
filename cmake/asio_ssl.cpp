// The parts of Asio's TLS that are not templates.

#include <boost/asio/ssl/impl/src.hpp>
