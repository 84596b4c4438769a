// The protocols that a capture reads from TCP connections.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "capture/recorder.hpp"
#include "stream/observer.hpp"

namespace crosstrace::capture {

using stream::Backlog;
using stream::kClient;
using stream::kServer;
using stream::Segment;
using stream::Side;
using stream::Start;

struct Scene;

// The connection, as its decoder sees it.
class Conversation {
 public:
  struct Placement {
    Origin origin;
    Sighting sighting;
  };

  virtual ~Conversation() = default;

  // For an exchange that begins at `start`, with any context that its message has and the name of the host it is for.
  virtual Placement place(const Start& start, const std::optional<Context>& context, std::string_view server_name) = 0;
  virtual Scene& scene() = 0;
  virtual std::string_view client_mac() const = 0;
};

// How many bytes it may take to know a protocol.
inline constexpr std::size_t kEnoughToRecognize = 24;

struct StreamProtocol {
  // Which side would start a segment with these bytes. Nothing if they are not of this protocol.
  std::optional<Side> (*recognize)(std::string_view bytes);
  std::unique_ptr<stream::Observer> (*create)(Conversation& conversation, std::string_view first);
};

extern const StreamProtocol kWireDb;
extern const StreamProtocol kWireDns;
extern const StreamProtocol kWireHttp1;
extern const StreamProtocol kWireHttp2;
extern const StreamProtocol kWireTls;

}  // namespace crosstrace::capture
