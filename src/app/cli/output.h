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
  std::string format;  // Empty: by the file's ending, else text.
  std::string file;    // Empty: standard output.
};

// --format and -o.
void AddOutputFlags(CLI::App& app, OutputFlags& flags);

// "text", "markdown", "json" or "html".
std::string ChosenFormat(const OutputFlags& flags);

// One result in the forms that the formats start from. Only the one that is needed is made.
struct Report {
  std::function<render::Document()> document;
  std::function<Json()> json;
  // What the HTML page shows, where that is more than `json`.
  std::function<Json()> page;
  // What Markdown shows, where that is briefer than `document`.
  std::function<render::Document()> markdown;
};

void WriteReport(const OutputFlags& flags, const Report& report);
void WriteToStandardOutput(std::string_view text);

}  // namespace stepscope::cli
