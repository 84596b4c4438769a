// Keeps this process's live queries in step with a backend, and sends it what they find.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "backend_connection.hpp"
#include "crosstrace/reporter.hpp"
#include "live/installed_query.hpp"

namespace crosstrace::live {

// Owns a thread that always has one poll under way. The backend holds that until its queries change or a report is due,
// so one request serves both directions. Only one client may exist at a time.
class AdviceClient {
 public:
  using OnReply = std::function<void(const query::AdviceReply&)>;

  // It runs `inherited`, those of a parent process, until the backend says otherwise. Its thread calls `on_reply`.
  AdviceClient(std::unique_ptr<BackendConnection> connection, ReporterOptions options, Process process,
               const std::vector<query::PublishedQuery>& inherited, OnReply on_reply);
  // Removes the queries, and makes one attempt to send the last that they found.
  ~AdviceClient();

  // Ready once the backend's queries are installed, or it has proved to be away.
  std::shared_future<void> first_poll() const { return first_poll_; }

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  Result<query::AdviceReply> exchange(BackendConnection& connection) const;
  void follow(const query::AdviceReply& reply);
  bool give_up_rows(const Error& rejection);
  void prepare_poll(bool takes_answers);
  void count_baggage_drops();
  void install(const std::vector<query::PublishedQuery>& published);
  void end_leases();
  void say_goodbye();

  const std::unique_ptr<BackendConnection> connection_;
  const ReporterOptions options_;
  const Process process_;
  const OnReply on_reply_;

  // The thread's own, until it has ended.
  std::shared_ptr<const Weave> weave_ = std::make_shared<const Weave>();
  query::AdvicePoll poll_;
  std::uint64_t edition_ = 0;
  std::deque<query::PartialAnswer> unsent_;
  bool has_more_answers_ = false;  // Than the poll had room for.
  std::optional<std::uint64_t> declared_generation_;
  std::uint64_t reported_drops_ = 0;
  Clock::time_point heard_at_ = Clock::now();
  bool is_connected_ = false;
  std::optional<std::promise<void>> polled_{std::in_place};
  const std::shared_future<void> first_poll_ = polled_->get_future();

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace crosstrace::live
