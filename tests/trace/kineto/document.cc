#include "tests/trace/kineto/document.h"

#include <algorithm>

#include "base/core/text.h"
#include "tests/support/synthetic.h"

namespace stepscope::test {
namespace {

std::string NextToken(std::string_view& json) {
  json.remove_prefix(json.find_first_not_of(" \n,:"));
  std::size_t size = 1;
  if (json[0] == '"') {
    while (json[size] != '"') size += json[size] == '\\' ? 2 : 1;
    ++size;
  } else if (!Contains("{}[]", json.substr(0, 1))) {
    size = json.find_first_of(" \n,}]");
  }
  std::string token(json.substr(0, size));
  json.remove_prefix(size);
  return token;
}

Node ParseFrom(const std::string& token, std::string_view& json) {
  Node node{.token = token};
  if (token != "{" && token != "[") return node;
  for (std::string next; next = NextToken(json), next != "}" && next != "]";) {
    node.children.push_back(ParseFrom(token == "{" ? NextToken(json) : next, json));
    if (token == "{") node.children.back().key = next.substr(1, next.size() - 2);
  }
  return node;
}

void WriteTo(std::string& out, const Node& node, const Style& style, const std::string& margin) {
  out += node.token;
  if (node.token != "{" && node.token != "[") return;
  const std::string inner = margin + style.indent;
  for (const Node& child : node.children) {
    if (&child != &node.children.front()) out += style.newline.empty() ? "," + style.space : ",";
    out += inner;
    if (node.token == "{") out += '"' + child.key + "\":" + style.space;
    WriteTo(out, child, style, inner);
  }
  out += margin + (node.token == "{" ? '}' : ']');
}

}  // namespace

Node& Node::operator[](std::string_view name) {
  for (Node& child : children) {
    if (child.key == name) return child;
  }
  return children.emplace_back(Node{std::string(name), "{"});
}

std::string Node::TokenOf(std::string_view name) const {
  for (const Node& child : children) {
    if (child.key == name) return child.token;
  }
  return "";
}

Node ParseNode(std::string_view json) { return ParseFrom(NextToken(json), json); }

std::string Write(const Node& node, const Style& style) {
  std::string out;
  WriteTo(out, node, style, style.newline);
  return out;
}

const Node& SampleTrace() {
  static const Node kTrace = ParseNode(
      synth::Generate({.layers = synth::Layers(2), .steps = synth::Steps(1, 2), .side_stream = true, .tensor = 2})[1]
          .json);
  return kTrace;
}

std::string Joined(const std::vector<std::string>& events) { return Join(events, ",\n"); }

std::string Wrapped(const std::vector<std::string>& events) {
  return "{\"schemaVersion\": 1, \"traceEvents\": [\n" + Joined(events) + "\n], \"traceName\": \"t\"}";
}

std::string KernelEvent(int number, const std::string& name, const std::string& more_arguments) {
  return R"({"ph": "X", "cat": "kernel", "name": ")" + name + R"(", "pid": 0, "tid": 7, "ts": )" +
         std::to_string(5'000'000'000 + std::int64_t{10} * number) + R"(.000, "dur": 2.500, "args": {)" +
         more_arguments + R"("stream": 7, "correlation": )" + std::to_string(number) + "}}";
}

model::Trace ReadOne(std::string_view bytes, std::size_t chunk_bytes, int threads, kineto::ReadStatistics* statistics) {
  return std::move(kineto::ReadTraceBytes(bytes, {.threads = threads, .chunk_bytes = chunk_bytes}, statistics).front());
}

std::string WarningsOf(const model::Trace& trace) {
  std::vector<std::string> parts;
  parts.reserve(trace.warnings.size());
  for (const Warning& warning : trace.warnings) parts.push_back(warning.code + ' ' + std::to_string(warning.count));
  return Join(parts, ", ");
}

std::string Difference(std::string_view actual, std::string_view expected) {
  if (actual == expected) return "";
  const auto same =
      std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end()).first - actual.begin();
  const std::size_t line = actual.substr(0, same).rfind('\n') + 1;
  return "got " + std::string(actual.substr(line, 400)) + "\nnot " + std::string(expected.substr(line, 400));
}

}  // namespace stepscope::test
