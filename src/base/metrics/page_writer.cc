#include "base/metrics/page_writer.h"

#include <algorithm>
#include <cmath>

#include "base/core/text.h"

namespace stepscope::metrics {
namespace {

void AppendLabel(std::string_view name, std::string_view value, std::string& labels) {
  if (!labels.empty()) labels += ',';
  for (const char c : name) labels += c == '.' || c == ':' ? '_' : c;
  labels += "=\"";
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '\n') labels += '\\';
    labels += c == '\n' ? 'n' : c;
  }
  labels += '"';
}

std::string LabelsOf(const Series& series) {
  std::string labels;
  for (const auto& [name, value] : series.latest.tags) AppendLabel(name, value, labels);
  return labels;
}

class PageWriter {
 public:
  // All of one name and type.
  void Family(const std::vector<const Series*>& family) {
    const Sample& first = family.front()->latest;
    const auto helped = std::find_if(family.begin(), family.end(), [](auto* one) { return !one->latest.help.empty(); });
    help_ = helped == family.end() ? first.name : (*helped)->latest.help;
    switch (first.type) {
      case Type::kGauge:
        return Scalars(family, first.name, "gauge");
      case Type::kCounter:
        // The engine's series keep their names, which dashboards know.
        return Scalars(family, first.name + (family.front()->origin == Origin::kEngine ? "" : "_total"), "counter");
      case Type::kHistogram:
        Declare(first.name, first.bounds.empty() ? "summary" : "histogram");
        for (const Series* series : family) Histogram(*series);
        return;
      case Type::kProfile:
        Frames(family, first.name + "_total", &FrameTotal::value);
        Frames(family, first.name.substr(0, first.name.rfind('_')) + "_samples_total", &FrameTotal::samples);
    }
  }

  std::string Take() { return std::move(page_); }

 private:
  void Declare(const std::string& name, std::string_view type) {
    page_ += "# HELP " + name + ' ';
    for (const char c : help_) page_.append(c == '\\' ? 2 : 1, c);
    ((page_ += "\n# TYPE " + name + ' ') += type) += '\n';
  }

  void Line(std::string_view name, std::string_view labels, double value) {
    page_ += name;
    if (!labels.empty()) ((page_ += '{') += labels) += '}';
    page_ += ' ';
    if (std::isfinite(value)) {
      AppendNumber(value, page_);
    } else {
      page_ += std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
    }
    page_ += '\n';
  }

  void Scalars(const std::vector<const Series*>& family, const std::string& name, std::string_view type) {
    Declare(name, type);
    for (const Series* series : family) Line(name, LabelsOf(*series), series->latest.values[0]);
  }

  void Histogram(const Series& series) {
    const Sample& sample = series.latest;
    const std::string labels = LabelsOf(series);
    const std::string bucket = sample.name + "_bucket";
    double so_far = 0;
    for (std::size_t bin = 0; kFirstBin + bin < sample.values.size(); ++bin) {
      const bool last = bin == sample.bounds.size();
      std::string bound = last ? "+Inf" : "";
      if (!last) AppendNumber(sample.bounds[bin], bound);
      std::string with_bound = labels;
      AppendLabel("le", bound, with_bound);
      Line(bucket, with_bound, so_far += sample.values[kFirstBin + bin]);
    }
    Line(sample.name + "_sum", labels, sample.values[kSum]);
    Line(sample.name + "_count", labels, sample.bounds.empty() ? sample.values[kCount] : so_far);
  }

  // Every frame, not the largest: a remainder that shrinks when a frame leaves it would read as a counter's reset.
  void Frames(const std::vector<const Series*>& family, const std::string& name, double FrameTotal::*figure) {
    Declare(name, "counter");
    for (const Series* series : family) {
      const std::string labels = LabelsOf(*series);
      for (const FrameTotal& total : LargestFrames(series->latest, series->latest.values, SIZE_MAX)) {
        std::string with_frame = labels;
        AppendLabel("frame", total.frame->name, with_frame);
        if (!total.frame->label.empty()) AppendLabel("label", total.frame->label, with_frame);
        if (!total.frame->category.empty()) AppendLabel("category", total.frame->category, with_frame);
        Line(name, with_frame, total.*figure);
      }
    }
  }

  std::string page_;
  std::string help_;
};

}  // namespace

std::string WritePage(const Store& store) {
  PageWriter writer;
  std::vector<const Series*> family;
  for (const auto& [key, series] : store.series()) {
    if (series.stale && series.latest.type == Type::kGauge) continue;
    if (!family.empty() && family.front()->latest.name != series.latest.name) {
      writer.Family(family);
      family.clear();
    }
    if (family.empty() || family.front()->latest.type == series.latest.type) family.push_back(&series);
  }
  if (!family.empty()) writer.Family(family);
  return writer.Take();
}

}  // namespace stepscope::metrics
