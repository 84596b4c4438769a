#include "live/kept_queries.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <rocksdb/env.h>

#include "crosstrace/backend/json.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kVersion = 1;

}  // namespace

Result<KeptQueries> read_kept_queries(const std::filesystem::path& file) {
  const auto unreadable = [&](std::string_view why) {
    return Error{fmt::format("cannot read {}: {}", file.string(), why)};
  };
  std::string text;
  const rocksdb::Status read = rocksdb::ReadFileToString(rocksdb::Env::Default(), file, &text);
  if (read.IsPathNotFound()) return KeptQueries();
  if (!read.ok()) return unreadable(read.ToString());
  const auto parsed = parse_json(text);
  constexpr std::string_view kWayOut = " (mend it, or remove it and keep the queries again)";
  if (!parsed) return unreadable(parsed.error().message + std::string(kWayOut));
  const Json all(*parsed);
  if (all["version"].integer() > kVersion)
    return unreadable(fmt::format("this release reads only its version {} (upgrade Crosstrace)", kVersion));
  const auto is_whole = [](Json each) { return !each["name"].text().empty() && !each["query"].text().empty(); };
  if (!all["queries"].raw().is_array() || !std::ranges::all_of(all["queries"].items(), is_whole))
    return unreadable("expected a list of queries, each with its name" + std::string(kWayOut));

  KeptQueries queries;
  for (const Json each : all["queries"].items())
    queries[std::string(each["name"].text())] = {std::string(each["query"].text()), each["optimize"].raw() != false};
  return queries;
}

Result<void> write_kept_queries(const std::filesystem::path& file, const KeptQueries& queries) {
  json::array items;
  for (const auto& [name, text] : queries)
    items.push_back(json::object{{"name", name}, {"query", text.query}, {"optimize", text.optimize}});
  const std::string text = to_json_text(json::object{{"version", kVersion}, {"queries", std::move(items)}}) + '\n';

  rocksdb::Env& files = *rocksdb::Env::Default();
  const std::string draft = file.string() + ".new";
  std::unique_ptr<rocksdb::Directory> directory;
  rocksdb::Status status = rocksdb::WriteStringToFile(&files, text, draft, /*should_sync=*/true);
  if (status.ok()) status = files.RenameFile(draft, file);
  if (status.ok()) status = files.NewDirectory(file.parent_path(), &directory);
  if (status.ok()) status = directory->Fsync();
  if (!status.ok()) return Error{fmt::format("cannot write {}: {}", file.string(), status.ToString()), "store"};
  return {};
}

}  // namespace crosstrace::backend
