// The wrapper's side of a snapshot folder, for machines that lack the libraries of the whole program.
// Prints the folder's path, then answers each line of input (read, yield or resume) with one line of JSON.
#include <iostream>
#include <string>

#include "monitor/snapshot/folder.h"

namespace {

using namespace stepscope::snapshot;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) quoted += c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c;
  return quoted + '"';
}

std::string Member(std::string_view name, const std::string& json) { return "," + Quoted(name) + ":" + json; }
std::string Member(std::string_view name, std::int64_t number) { return Member(name, std::to_string(number)); }
std::string Object(const std::string& members) { return "{" + members.substr(1) + "}"; }

template <typename Item, typename Convert>
std::string Array(const std::vector<Item>& items, Convert convert) {
  std::string json;
  for (const Item& item : items) json += (json.empty() ? "" : ",") + convert(item);
  return "[" + json + "]";
}

std::string Members(const Total& total) {
  return Member("name", Quoted(total.name)) + Member("count", total.count) + Member("total_ns", total.total_ns);
}

std::string ToJson(const Reading& reading) {
  const Snapshot& snapshot = *reading.snapshot;
  const Figures& figures = snapshot.figures;
  const auto total = [](const Total& row) { return Object(Members(row)); };
  const auto nodes = [&](const GraphNodes& row) {
    return Object(Member("name", Quoted(figures.node_names[row.name])) + Member("count", row.count) +
                  Member("is_kernel", row.is_kernel));
  };
  const auto graph = [&](const Graph& row) {
    return Object(Members(row.total) + Member("contents", Array(row.contents, nodes)));
  };
  const auto device = [](const Device& row) {
    return Object(Member("uuid", Quoted(row.uuid)) + Member("bus_id", Quoted(row.bus_id)) +
                  Member("busy_ns", row.busy_ns));
  };
  std::string losses;
  figures.losses.ForEach([&](const char* name, std::int64_t count) { losses += Member(name, count); });
  return Object(Member("pid", snapshot.process.pid) + Member("state", Quoted(Name(snapshot.state))) +
                Member("reason", Quoted(snapshot.reason)) + Member("notes", Array(snapshot.notes, Quoted)) +
                Member("final", snapshot.final) + Member("library", Quoted(snapshot.library)) +
                Member("library_version", snapshot.library_version) + Member("updated_ns", snapshot.updated_ns) +
                Member("last_delivery_ns", figures.last_delivery_ns) + Member("records", figures.records) +
                Member("losses", Object(losses)) + Member("kernels", Array(figures.kernels, total)) +
                Member("copies", Array(figures.copies, total)) + Member("syncs", Array(figures.syncs, total)) +
                Member("graphs", Array(figures.graphs, graph)) + Member("devices", Array(figures.devices, device)));
}

}  // namespace

int main() {
  Folder folder;
  std::cout << Quoted(folder.path().native()) << std::endl;
  for (std::string command; std::getline(std::cin, command);) {
    if (command == "read") {
      std::cout << Array(folder.Read(), ToJson) << std::endl;
    } else {
      const std::uint64_t request = command == "yield" ? folder.RequestYield() : folder.RequestResume();
      std::cout << (folder.AwaitAcknowledgement(request, std::chrono::seconds(20)).empty() ? "true" : "false")
                << std::endl;
    }
  }
}
