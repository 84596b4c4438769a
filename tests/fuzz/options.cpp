// The options of a TCP header, of an IPv4 header, and of an IPv6 Destination Options header.

#include "crosstrace/internal/ip_option.hpp"
#include "crosstrace/tcp_option.hpp"
#include "fuzz/fuzz.hpp"

namespace crosstrace::test {

void fuzz(std::string_view input) {
  if (const auto ids = find_tcp_option(bytes_of(input)))
    require(find_tcp_option(encode_tcp_option(*ids)) == ids, "a TCP option survives a hop");
  for (const IpVersion version : {IpVersion::k4, IpVersion::k6}) {
    if (const auto ids = find_ip_option(input, version, kTcpExperimentId))
      require(find_ip_option(encode_ip_option(*ids, version, kTcpExperimentId), version, kTcpExperimentId) == ids,
              "an IP option survives a hop");
  }
}

}  // namespace crosstrace::test
