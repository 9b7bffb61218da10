#include "diagnosis/latency/profiled.h"

#include <set>
#include <utility>

#include "base/core/error.h"
#include "base/core/json.h"

namespace stepscope::latency {
namespace {

constexpr const char* kProfiledSchema = "stepscope.profiled_requests/1";

}  // namespace

// The table's key is not a benchmark's, so that no reader of results takes this file for one.
Json StoreProfiledLoad(const ProfiledLoad& load) {
  Json cut_off = Json::array();
  for (std::size_t i = 0; i < load.cut_off.size(); ++i) {
    if (load.cut_off[i]) cut_off.push_back(load.table.requests[i].id);
  }
  return {{"schema", kProfiledSchema},
          {"engine", load.server.engine != nullptr ? OrNull(load.server.engine->id) : Json()},
          {"armed_ns", load.armed_ns},
          {"unread_until_ns", load.unread_until},
          {"same_host", load.same_host},
          {"replicas", load.replicas},
          {"cut_off", std::move(cut_off)},
          {"table", StoreRequests(load.table, load.server, Json())}};
}

ProfiledLoad ReadProfiledLoad(Json file, const std::string& name) {
  const std::string schema = TextAt(file, "schema");
  if (schema != kProfiledSchema && schema.starts_with("stepscope.profiled_requests/"))
    throw InputError(name + " was written by a later Stepscope. Upgrade to read its requests.");
  const std::optional<double> armed = NumberAt(file, "armed_ns"), replicas = NumberAt(file, "replicas");
  const std::optional<double> unread = NumberAt(file, "unread_until_ns");
  if (schema != kProfiledSchema || !(unread >= 0 && unread < 4e18) || !(armed > 0 && armed < 4e18) ||
      !(replicas >= 1 && replicas < 1e6) || !Member(file, "cut_off").is_array())
    throw InputError(name + " is damaged. Use the file as `profile` wrote it.");

  Json run = {{"engine", Member(file, "engine")}};
  run["request_table"] = std::move(file["table"]);
  ProfiledLoad load{ReadStoredRequests(run, name), file["armed_ns"].get<Nanos>(), Member(file, "same_host") == true,
                    static_cast<int>(*replicas), static_cast<Nanos>(unread.value_or(0))};
  std::set<std::string> cut_off;
  for (const Json& id : Member(file, "cut_off")) {
    if (id.is_string()) cut_off.insert(id.get<std::string>());
  }
  for (const requests::Request& request : load.table.requests) load.cut_off.push_back(cut_off.contains(request.id));
  return load;
}

}  // namespace stepscope::latency
