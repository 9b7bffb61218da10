#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/core/json.h"
#include "base/render/document.h"

namespace CLI {
class App;
}

namespace stepscope::cli {

struct OutputFlags {
  std::string format;  // If empty, the file's extension decides.
  std::string file;    // If empty, the report goes to standard output.
};

// Adds --format and -o.
void AddOutputFlags(CLI::App& app, OutputFlags& flags);

// Returns "text", "markdown", "json" or "html".
std::string ChosenFormat(const OutputFlags& flags);

// One result in each of the forms from which a format is rendered. Only the function that is needed is called.
struct Report {
  std::function<render::Document()> document;
  std::function<Json()> json;
  // This is set if the HTML page needs more data than `json` has.
  std::function<Json()> page;
  // This is set if Markdown should be briefer than `document`.
  std::function<render::Document()> markdown;
};

void WriteReport(const OutputFlags& flags, const Report& report);
void WriteToStandardOutput(std::string_view text);

}  // namespace stepscope::cli
