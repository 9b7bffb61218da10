// Finds the fields of a result by the names and units in resources/result_formats.toml.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

using Names = std::vector<std::string>;

// One [[format]] of resources/result_formats.toml, which explains the keys.
struct Format {
  Names marks, deployment, server, traffic, dataset;
  bool counts_failures = false;
  std::map<std::string, Names, std::less<>> fields;
};

// Reads the fields of one result in the format of the client that wrote it. A field that the format lacks has no value.
class Fields {
 public:
  // `result` must outlive this object.
  explicit Fields(const Json& result);

  // Returns null if the field has no value.
  const Json& Value(std::string_view field) const;
  // Converts the number to the unit that ends the field's name, _ms or _s. Negative and absurdly large numbers count as
  // missing. For a latency, `statistic` names one of the resource's statistics, such as median.
  std::optional<double> Number(std::string_view field, std::string_view statistic = {}) const;

  const Format& format() const { return format_; }
  std::string Deployment() const;
  Settings SettingsAt(const Names& paths) const;

 private:
  const Json& result_;
  const Format& format_;
};

// Returns the entries of the document's list of results, or the document itself if it has no such list.
std::vector<const Json*> ResultsOf(const Json& document);

// Returns whether a client uses this path for a file that repeats part of another file's run.
bool NamesPartOfResult(std::string_view path);

// Returns whether the text contains a key that only results have.
bool HasKeyOfResult(std::string_view text);

}  // namespace stepscope::results
