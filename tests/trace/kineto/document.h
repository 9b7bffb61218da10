// A trace as a tree whose scalars keep their spelling, so that tests can damage it or save it another way.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/kineto/reader.h"

namespace stepscope::test {

struct Node {
  std::string key;    // Unquoted. Set only for a member of an object.
  std::string token;  // A scalar, or "{" or "[".
  std::vector<Node> children;

  // Adds the member if it is missing.
  Node& operator[](std::string_view name);
  // Returns an empty string if the member is missing.
  std::string TokenOf(std::string_view name) const;
};

struct Style {
  std::string newline;  // Empty for one line.
  std::string indent;
  std::string space = " ";
};

// `json` must be valid.
Node ParseNode(std::string_view json);
std::string Write(const Node& node, const Style& style = {});

// A generated rank with frames, operators, launches, a graph, two streams and collectives.
const Node& SampleTrace();

std::string Joined(const std::vector<std::string>& events);
std::string Wrapped(const std::vector<std::string>& events);
std::string KernelEvent(int number, const std::string& name = "gemm", const std::string& more_arguments = "");

model::Trace ReadOne(std::string_view bytes, std::size_t chunk_bytes = 1 << 16, int threads = 1,
                     kineto::ReadStatistics* statistics = nullptr);
// Such as "repaired 2, skipped_events 1".
std::string WarningsOf(const model::Trace& trace);
// Returns the first lines that differ, if any. GoogleTest's own diff of long texts takes minutes.
std::string Difference(std::string_view actual, std::string_view expected);

}  // namespace stepscope::test
