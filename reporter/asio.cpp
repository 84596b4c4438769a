#include "crosstrace/asio.hpp"

#include <exception>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace crosstrace {
namespace {

// Asio resumes a coroutine through its executor, so this is the one place where its context need be put in place.
template <typename Inner>
class ContextExecutor {
 public:
  ContextExecutor(Inner inner, std::shared_ptr<Context> context)
      : inner_(std::move(inner)), context_(std::move(context)) {}

  template <typename Function>
  void execute(Function function) const {
    inner_.execute([context = context_, function = std::move(function)]() mutable {
      const ContextScope scope(*context);
      std::move(function)();
    });
  }

  template <typename Property>
  auto query(Property property) const
      -> std::remove_const_t<decltype(asio::query(std::declval<const Inner&>(), property))> {
    return asio::query(inner_, property);
  }

  auto require(asio::execution::blocking_t::never_t property) const { return around(asio::require(inner_, property)); }

  template <typename Property, typename = std::enable_if_t<asio::can_prefer_v<Inner, Property>>>
  auto prefer(Property property) const {
    return around(asio::prefer(inner_, property));
  }

  bool operator==(const ContextExecutor& other) const noexcept {
    return inner_ == other.inner_ && context_ == other.context_;
  }

  const Inner& inner() const { return inner_; }

 private:
  template <typename Other>
  ContextExecutor<Other> around(Other other) const {
    return {std::move(other), context_};
  }

  Inner inner_;
  std::shared_ptr<Context> context_;
};

template <typename Executor>
const Executor* target_of(const asio::any_io_executor& executor) {
  return executor.target_type() == typeid(Executor) ? executor.target<Executor>() : nullptr;
}

// Asio copies and converts an executor at every wait. One around an io_context's own is small enough that this never
// allocates. Such an executor has a type for each mix of three properties.
template <std::uintptr_t Properties = 0>
asio::any_io_executor wrap(const asio::any_io_executor& executor, std::shared_ptr<Context> context) {
  using Native = asio::io_context::basic_executor_type<std::allocator<void>, Properties>;
  if (const auto* const native = target_of<Native>(executor)) return ContextExecutor(*native, std::move(context));
  if (const auto* const wrapped = target_of<ContextExecutor<Native>>(executor))
    return ContextExecutor(wrapped->inner(), std::move(context));
  if constexpr (Properties < 7) {
    return wrap<Properties + 1>(executor, std::move(context));
  } else {
    const auto* const wrapped = target_of<ContextExecutor<asio::any_io_executor>>(executor);
    return ContextExecutor(wrapped != nullptr ? wrapped->inner() : executor, std::move(context));
  }
}

void rethrow_if_set(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

}  // namespace

asio::any_io_executor with_context(const asio::any_io_executor& executor, std::shared_ptr<Context> context) {
  return wrap(executor, std::move(context));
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
