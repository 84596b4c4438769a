#include "crosstrace/asio.hpp"

#include <exception>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace crosstrace {
namespace {

// Asio resumes a coroutine through its executor, so this is the one place where its context need be put in place.
class ContextExecutor {
 public:
  ContextExecutor(asio::any_io_executor inner, std::shared_ptr<Context> context)
      : inner_(std::move(inner)), context_(std::move(context)) {}

  template <typename Function>
  void execute(Function function) const {
    inner_.execute([context = context_, function = std::move(function)]() mutable {
      const ContextScope scope(*context);
      std::move(function)();
    });
  }

  template <typename Property>
  auto query(Property property) const -> decltype(asio::query(std::declval<const asio::any_io_executor&>(), property)) {
    return asio::query(inner_, property);
  }

  ContextExecutor require(asio::execution::blocking_t::never_t property) const {
    return {asio::require(inner_, property), context_};
  }

  template <typename Property, typename = std::enable_if_t<asio::can_prefer_v<asio::any_io_executor, Property>>>
  ContextExecutor prefer(Property property) const {
    return {asio::prefer(inner_, property), context_};
  }

  bool operator==(const ContextExecutor& other) const noexcept {
    return inner_ == other.inner_ && context_ == other.context_;
  }

  const asio::any_io_executor& inner() const { return inner_; }

 private:
  asio::any_io_executor inner_;
  std::shared_ptr<Context> context_;
};

void rethrow_if_set(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

}  // namespace

asio::any_io_executor with_context(const asio::any_io_executor& executor, std::shared_ptr<Context> context) {
  const bool wrapped = executor.target_type() == typeid(ContextExecutor);
  return ContextExecutor(wrapped ? executor.target<ContextExecutor>()->inner() : executor, std::move(context));
}

void spawn(const asio::any_io_executor& executor, asio::awaitable<void> work, Context context) {
  asio::co_spawn(with_context(executor, std::make_shared<Context>(std::move(context))), std::move(work),
                 [](const std::exception_ptr& error) { rethrow_if_set(error); });
}

asio::awaitable<void> when_all(std::vector<asio::awaitable<void>> branches) {
  if (branches.empty()) co_return;
  const auto executor = co_await asio::this_coro::executor;
  std::vector<std::shared_ptr<Context>> contexts;
  std::vector<decltype(asio::co_spawn(executor, std::move(branches.front()), asio::deferred))> starts;
  for (asio::awaitable<void>& branch : branches) {
    contexts.push_back(std::make_shared<Context>(current_context().fork()));
    starts.push_back(asio::co_spawn(with_context(executor, contexts.back()), std::move(branch), asio::deferred));
  }

  auto group = asio::experimental::make_parallel_group(std::move(starts));
  const auto [order, errors] = co_await group.async_wait(asio::experimental::wait_for_all(), asio::use_awaitable);
  for (const auto& context : contexts) current_context().join(*context);
  for (const std::size_t index : order) rethrow_if_set(errors[index]);
}

}  // namespace crosstrace
