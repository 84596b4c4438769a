#include <filesystem>

#include <fmt/core.h>

#include "backend_client.hpp"
#include "backup_folder.hpp"
#include "commands/commands.hpp"
#include "crosstrace/backend/json.hpp"
#include "crosstrace/internal/sink.hpp"
#include "crosstrace/internal/xtr.hpp"
#include "files.hpp"
#include "flags.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

using backend::Json;

struct Arguments {
  std::filesystem::path folder;
  std::string url;
};

// With no sink, it only checks them.
Result<void> send_parts(const std::filesystem::path& folder, Json sizes, Sink* sink) {
  ProgressBar bar(sink != nullptr ? "Sending" : "Checking");
  for (std::int64_t number = 0; const Json size : sizes.items()) {
    bar.update(number, sizes.items().size());
    const std::string file = folder / backup_part(++number);
    const auto contents = read_file(file);
    if (!contents) return contents.error();
    const Error damaged{fmt::format("{} is damaged (`crosstrace import` takes what is left of it)", file)};
    if (std::ssize(*contents) != size.integer() || !xtr::check_header(*contents)) return damaged;
    for (xtr::Reader reader(*contents); const auto piece = reader.next();) {
      if (!piece->batch) return damaged;
      if (auto sent = sink != nullptr ? send_patiently(*sink, *piece->batch) : Result<void>(); !sent) return sent;
    }
  }
  return {};
}

Result<void> send_settings(const BackendApi& api, Json index) {
  auto sent = api.call("POST", "/v1/sampling", backend::to_json_text(index["sampling"].raw()));
  for (const Json query : index["queries"].items()) {
    if (auto kept = api.call("POST", "/v1/live", backend::to_json_text(query.raw())); !kept) return kept.error();
  }
  return sent ? Result<void>() : sent.error();
}

Outcome run(const Arguments& arguments) {
  const auto text = read_file(arguments.folder / kBackupIndex);
  const auto parsed = text ? backend::parse_json(*text) : text.error();
  if (!parsed || Json(*parsed)["sizes"].items().empty())
    return Error{
        fmt::format("{} is not a whole backup: it has no readable {}", arguments.folder.string(), kBackupIndex)};
  const Json index(*parsed);
  if (index["version"].integer() > kBackupVersion)
    return Error{"the backup is of a later version (upgrade Crosstrace)"};
  if (auto checked = send_parts(arguments.folder, index["sizes"], nullptr); !checked) return checked.error();

  const auto sink = open_http_sink(arguments.url);
  if (!sink) return sink.error();
  if (auto sent = send_parts(arguments.folder, index["sizes"], sink->get()); !sent)
    return Error{sent.error().message + " (restoring again does no harm)"};
  if (auto sent = send_settings(patient_api(arguments.url), index); !sent)
    return Error{"the reports are restored, but not all settings: " + sent.error().message};
  print_note(fmt::format("Restored {} into {}.", arguments.folder.string(), arguments.url));
  return Exit::kSuccess;
}

}  // namespace

void add_restore(Command& program) {
  Command command = program.subcommand("restore", "Add a backup to a running backend, with either kind of store",
                                       "  crosstrace restore /backups/traces-monday");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"FOLDER", "", "What `crosstrace backup` wrote", true}, arguments->folder, as_text);
  add_backend_url(command, arguments->url);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
