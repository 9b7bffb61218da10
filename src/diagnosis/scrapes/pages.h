#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/progress.h"
#include "base/io/byte_source.h"
#include "base/metrics/sample.h"
#include "diagnosis/deployment/server.h"

// Reads the /metrics pages that users saved.
namespace stepscope::scrapes {

// One scrape of one server.
struct Page {
  std::string path;
  metrics::Samples samples;  // Only those that an engine's metrics.toml names.
  deployment::Server server;
  std::optional<double> process_start;
  double work = 0;  // The tokens that the server has counted, which never fall while it runs.
};

// Returns whether decoded text, which is the start of a file, has a series of a known engine.
bool LooksLikePage(std::string_view start);

// Reads decoded text that holds any number of pages, one after another, and skips whatever surrounds them, such as HTTP
// headers or a browser's HTML. Of very many pages it keeps an even choice, with the first and the last. That loses some
// readings of the gauges, but no counts. Throws InputError or Cancelled.
std::vector<Page> ReadPages(io::ByteSource& text, const std::string& path, Progress& progress);

}  // namespace stepscope::scrapes
