// A pcap or pcapng file: link layers, IP and its fragments, ICMP, UDP, and TCP's reassembly.

#include "fuzz/capture.hpp"
#include "fuzz/fuzz.hpp"

namespace crosstrace::test {

void fuzz(std::string_view input) {
  if (capture::is_capture(input.substr(0, 4))) read_and_forget(std::string(input));
}

}  // namespace crosstrace::test
