// Finds the fields of a result by the names and units in resources/result_formats.toml.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

struct Format;

// One result, seen through the format of the client that wrote it. A field that the format lacks has no value.
class Fields {
 public:
  // `result` must outlive this object.
  explicit Fields(const Json& result);

  // Null where the field has no value.
  const Json& Value(std::string_view field) const;
  // In the unit that the field's name ends with: _ms or _s. Negative and absurdly large numbers count as missing.
  // `statistic` is one of the table's statistics, such as median, for a latency.
  std::optional<double> Number(std::string_view field, std::string_view statistic = {}) const;

  bool CountsFailures() const;
  std::string Deployment() const;
  Settings Server() const;
  Settings Traffic() const;
  Settings Dataset() const;

 private:
  const Json& result_;
  const Format& format_;
};

// The entries of the document's list of results, or the document itself where it has none.
std::vector<const Json*> ResultsOf(const Json& document);

// Whether a client gives this path to a file that repeats a part of another file's run.
bool NamesPartOfResult(std::string_view path);

// Whether the start of a file has a key that only results have.
bool HasKeyOfResult(std::string_view text);

}  // namespace stepscope::results
