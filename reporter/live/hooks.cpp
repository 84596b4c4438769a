#include "live/hooks.hpp"

#include <algorithm>
#include <utility>

namespace crosstrace::live {
namespace {

void add_hook(InstalledQuery& installed, std::size_t index, const detail::Schema& schema, std::vector<Hook>& hooks) {
  Hook hook{installed, index};
  for (const query::Selector& source : hook.advice().sources) {
    hook.takes_whole |= source.names(schema.name);
    hook.takes_begin |= source.names_begin_of(schema.name);
    hook.takes_end |= source.names_end_of(schema.name);
  }
  if (!hook.takes_whole && !hook.takes_begin && !hook.takes_end) return;
  for (const query::Field& field : hook.advice().fields) {
    const std::size_t position = std::ranges::find(schema.keys, field.name) - schema.keys.begin();
    hook.sources.push_back(
        {find_standard_field(field.name), position < schema.keys.size() ? std::optional(position) : std::nullopt});
  }
  hooks.push_back(std::move(hook));
}

}  // namespace

std::size_t HookCache::next_thread_number() {
  static std::atomic<std::size_t> count = 0;
  return count++;
}

const std::shared_ptr<const Hooks>& HookCache::hooks_of(const detail::Schema& schema) {
  Registry& registry = Registry::instance();
  if (const std::uint64_t now = registry.weave_generation(); std::exchange(generation_, now) != now) {
    weave_ = registry.weave();
    by_schema_.clear();
  }
  if (schema.number >= by_schema_.size()) by_schema_.resize(schema.number + 1);
  std::shared_ptr<const Hooks>& known = by_schema_[schema.number];
  if (known) return known;

  Hooks hooks{weave_, thread_};
  for (const auto& installed : weave_->queries) {
    for (std::size_t index = 0; index < installed->program().advice.size(); ++index)
      add_hook(*installed, index, schema, hooks.all);
  }
  return known = std::make_shared<const Hooks>(std::move(hooks));
}

}  // namespace crosstrace::live
