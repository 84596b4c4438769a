// A DNS message with its EDNS options, and the edits that a proxy makes.

#include "crosstrace/dns_message.hpp"
#include "crosstrace/edns_option.hpp"
#include "fuzz/fuzz.hpp"

namespace crosstrace::test {

void fuzz(std::string_view input) {
  std::optional<dns::Message> message = dns::Message::parse(std::string(input));
  if (!message) return;
  message->referral();
  message->answers();
  message->reply().answers_query(*message);
  if (const auto option = message->option(kEdnsContextCode)) decode_edns_context(bytes_of(*option));

  dns::Message edited = *message;
  edited.remove_option(kEdnsContextCode);
  edited.add_edns(dns::Message::kEdnsUdpSize);
  if (edited.add_option(kEdnsContextCode, "context", dns::Message::kMaxSize))
    require(dns::Message::parse(edited.bytes())->option(kEdnsContextCode) == "context",
            "an option that was added is found");
  edited.remove_edns();
  message->truncate(input.size() / 2);
  message->answers();
}

}  // namespace crosstrace::test
