// Which DNS answer led a client to an address.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capture/recorder.hpp"

namespace crosstrace::capture {

// A host may ask over IPv4 and then connect over IPv6. Its hardware address is what shows it to be one.
struct Client {
  packet::IpAddress address;
  std::optional<packet::IpAddress> hardware;  // Padded with zeros.

  Client(const packet::IpAddress& ip, std::string_view mac);
};

class Answers {
 public:
  struct Answer {
    Recorded end;  // Of its `wire.dns`.
    std::string name;
    Timestamp time;
    Timestamp expires;
    std::optional<TaskMerger::Mark> began;  // If its task is its own, and so may yet be merged into another.
    enum Use { kUsed, kContested, kUnused } use = kUnused;  // Contested: it or a rival has led to a connection.
  };

  struct Cause {
    Answer* answer = nullptr;  // Valid until the next call.
    bool was_just_asked_for = false;
    List rivals{};  // Where several are as likely there is no answer, and these are their names.
  };

  explicit Answers(std::size_t capacity) : by_route_(std::chrono::minutes(30), capacity) {}

  void add(const Client& client, const packet::IpAddress& answered, const Answer& answer);

  // An answer for `server_name`, if that is known, beats others. Then one that has just come and has led nowhere yet
  // beats older ones, and a live one beats expired ones.
  Cause cause_of(const Client& client, const packet::IpAddress& server, Timestamp time, std::string_view server_name);

 private:
  using Route = std::pair<packet::IpAddress, packet::IpAddress>;

  RecentMap<Route, std::vector<Answer>> by_route_;
};

}  // namespace crosstrace::capture
