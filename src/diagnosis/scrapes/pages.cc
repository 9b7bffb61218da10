#include "diagnosis/scrapes/pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/metrics/prometheus_reader.h"
#include "diagnosis/vitals/server_facts.h"
#include "diagnosis/vitals/vitals.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::scrapes {
namespace {

constexpr std::size_t kMaxPageBytes = 32 << 20, kMaxPagesOfFile = 256;
constexpr std::string_view kRayPrefix = "ray_";

// Returns a sample's name and labels, or nothing if the line cannot be a sample.
std::string_view SeriesOfLine(std::string_view line) {
  const std::size_t brace = line.rfind('}');
  const std::string_view series = line.substr(0, brace == line.npos ? line.find(' ') : brace + 1);
  const std::string_view name = series.substr(0, series.find('{'));
  return Contains(name, "_") && !Contains(name, " ") && !name.starts_with('#') ? series : "";
}

// Cuts lines into pages. A page ends where its first comment comes again, or else before the comments of a series that
// it already has.
class PageSplitter {
 public:
  PageSplitter(const std::string& path, Progress& progress) : path_(path), progress_(progress) {}

  void AddLine(std::string_view line) {
    // A browser puts the text inside <pre>, and may escape its quotes.
    if (const std::size_t tag = line.find("<pre"); tag != line.npos) line.remove_prefix(line.find('>', tag) + 1);
    line = Trim(line.substr(0, line.find("</pre>")));
    // Ray exports an engine's series under a prefix of its own.
    std::string renamed;
    if (line.starts_with(kRayPrefix)) {
      line.remove_prefix(kRayPrefix.size());
    } else if (line.starts_with("# TYPE ")) {
      line = renamed = Replaced(line, fmt::format(" {}", kRayPrefix), " ");
    }
    const std::string_view series = SeriesOfLine(line);
    if (line.starts_with("# HELP ") || line.starts_with("# TYPE ")) {
      if (line == first_comment_) EndPage();
      if (first_comment_.empty() && series_.empty()) first_comment_ = line;
      (comments_ += line) += '\n';
    } else if (!series.empty()) {
      const std::size_t hash = std::hash<std::string_view>()(series);
      if (series_.contains(hash)) EndPage();
      series_.insert(hash);
      if (const std::size_t end = series.find("_bucket{"); end != series.npos)
        histograms_.emplace(series.substr(0, end));
      text_ += std::exchange(comments_, "") + Replaced(line, "&quot;", "\"") + '\n';
    }
    RefuseIfTooLong(text_.size() + comments_.size());
  }

  void RefuseIfTooLong(std::size_t bytes) const {
    if (bytes <= kMaxPageBytes) return;
    throw InputError(fmt::format("{} has a page of over {} MiB, which is the limit. Save one server's /metrics alone.",
                                 path_, kMaxPageBytes >> 20));
  }

  std::vector<Page> Finish() {
    EndPage();
    return std::move(pages_);
  }

 private:
  void EndPage() {
    progress_.ThrowIfCancelled();
    // A page that was filtered with grep has lost the lines that declare its histograms.
    std::string page;
    for (const std::string& name : std::exchange(histograms_, {})) page += "# TYPE " + name + " histogram\n";
    Parse(page + std::exchange(text_, ""));
    series_.clear();
    first_comment_.clear();
  }

  void Parse(const std::string& text) {
    Page page{path_};
    std::ranges::copy_if(parser_.Read(text), std::back_inserter(page.samples), engines::IsKnownSeries);
    page.process_start = parser_.process_start();
    metrics::Store store;
    store.Prefer(engines::IsKnownSeries);
    store.Update(metrics::Origin::kEngine, page.samples, 1);
    vitals::AddServerFacts(store, page.server);
    if (page.server.engine == nullptr) return;
    const vitals::Vitals totals = vitals::Measure(store, {});
    page.work = totals.input_tokens.value_or(0) + totals.output_tokens.value_or(0);
    Keep(std::move(page));
  }

  // Every `stride_`th page is kept, and the latest one until another follows it.
  void Keep(Page page) {
    if (count_ > 0 && (count_ - 1) % stride_ != 0) pages_.pop_back();
    if (pages_.size() == kMaxPagesOfFile) {
      for (std::size_t i = 1; i < kMaxPagesOfFile / 2; ++i) pages_[i] = std::move(pages_[2 * i]);
      pages_.resize(kMaxPagesOfFile / 2);
      stride_ *= 2;
    }
    pages_.push_back(std::move(page));
    ++count_;
  }

  const std::string& path_;
  Progress& progress_;
  metrics::PrometheusReader parser_{{}, engines::IsKnownSeries};
  std::string text_, first_comment_;
  std::string comments_;  // Those since the last sample, which belong to the page of the next one.
  std::unordered_set<std::size_t> series_;
  std::set<std::string> histograms_;
  std::vector<Page> pages_;
  std::size_t count_ = 0, stride_ = 1;
};

}  // namespace

bool LooksLikePage(std::string_view start) {
  const std::string name;
  Progress silent;
  io::SourceState state;
  return !ReadPages(*io::OpenBytes(start, state), name, silent).empty();
}

std::vector<Page> ReadPages(io::ByteSource& text, const std::string& path, Progress& progress) {
  constexpr std::size_t kBlockBytes = 1 << 18;
  PageSplitter splitter(path, progress);
  std::string rest;
  for (std::string block; !(block = text.ReadUpTo(kBlockBytes)).empty();) {
    std::size_t begin = 0, end = rest.size();
    rest += block;
    for (; (end = rest.find('\n', end)) != rest.npos; begin = ++end)
      splitter.AddLine(std::string_view(rest).substr(begin, end - begin));
    rest.erase(0, begin);
    splitter.RefuseIfTooLong(rest.size());
  }
  splitter.AddLine(rest);
  return splitter.Finish();
}

}  // namespace stepscope::scrapes
