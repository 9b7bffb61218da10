#include "base/metrics/prometheus_writer.h"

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

std::string FormatLabels(const Series& series) {
  std::string labels;
  for (const auto& [name, value] : series.latest.tags) AppendLabel(name, value, labels);
  return labels;
}

class PrometheusWriter {
 public:
  // All series of a family have the same name and type.
  void WriteFamily(const std::vector<const Series*>& family) {
    const Sample& first = family.front()->latest;
    const auto with_help =
        std::find_if(family.begin(), family.end(), [](auto* one) { return !one->latest.help.empty(); });
    help_ = with_help == family.end() ? first.name : (*with_help)->latest.help;
    switch (first.type) {
      case Type::kGauge:
        return WriteScalars(family, first.name, "gauge");
      case Type::kCounter:
        // The engine's series keep their names, which dashboards know.
        return WriteScalars(family, first.name + (family.front()->origin == Origin::kEngine ? "" : "_total"),
                            "counter");
      case Type::kHistogram:
        WriteHeader(first.name, first.bounds.empty() ? "summary" : "histogram");
        for (const Series* series : family) WriteHistogram(*series);
        return;
      case Type::kProfile:
        WriteFrames(family, first.name + "_total", &FrameTotal::value);
        WriteFrames(family, first.name.substr(0, first.name.rfind('_')) + "_samples_total", &FrameTotal::samples);
    }
  }

  std::string Finish() { return std::move(text_); }

 private:
  void WriteHeader(const std::string& name, std::string_view type) {
    text_ += "# HELP " + name + ' ';
    for (const char c : help_) text_.append(c == '\\' ? 2 : 1, c);
    ((text_ += "\n# TYPE " + name + ' ') += type) += '\n';
  }

  void WriteLine(std::string_view name, std::string_view labels, double value) {
    text_ += name;
    if (!labels.empty()) ((text_ += '{') += labels) += '}';
    text_ += ' ';
    if (std::isfinite(value)) {
      AppendNumber(value, text_);
    } else {
      text_ += std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
    }
    text_ += '\n';
  }

  void WriteScalars(const std::vector<const Series*>& family, const std::string& name, std::string_view type) {
    WriteHeader(name, type);
    for (const Series* series : family) WriteLine(name, FormatLabels(*series), series->latest.values[0]);
  }

  void WriteHistogram(const Series& series) {
    const Sample& sample = series.latest;
    const std::string labels = FormatLabels(series);
    const std::string bucket = sample.name + "_bucket";
    double so_far = 0;
    for (std::size_t bin = 0; kFirstBin + bin < sample.values.size(); ++bin) {
      const bool last = bin == sample.bounds.size();
      std::string bound = last ? "+Inf" : "";
      if (!last) AppendNumber(sample.bounds[bin], bound);
      std::string with_bound = labels;
      AppendLabel("le", bound, with_bound);
      WriteLine(bucket, with_bound, so_far += sample.values[kFirstBin + bin]);
    }
    WriteLine(sample.name + "_sum", labels, sample.values[kSum]);
    WriteLine(sample.name + "_count", labels, sample.bounds.empty() ? sample.values[kCount] : so_far);
  }

  // Writes every frame and not only the largest, because Prometheus would take a shrinking remainder for a reset.
  void WriteFrames(const std::vector<const Series*>& family, const std::string& name, double FrameTotal::*figure) {
    WriteHeader(name, "counter");
    for (const Series* series : family) {
      const std::string labels = FormatLabels(*series);
      for (const FrameTotal& total : LargestFrames(series->latest, series->latest.values, SIZE_MAX)) {
        std::string with_frame = labels;
        AppendLabel("frame", total.frame->name, with_frame);
        if (!total.frame->label.empty()) AppendLabel("label", total.frame->label, with_frame);
        if (!total.frame->category.empty()) AppendLabel("category", total.frame->category, with_frame);
        WriteLine(name, with_frame, total.*figure);
      }
    }
  }

  std::string text_;
  std::string help_;
};

}  // namespace

std::string WritePrometheusText(const Store& store) {
  PrometheusWriter writer;
  std::vector<const Series*> family;
  for (const auto& [key, series] : store.series()) {
    if (series.stale && series.latest.type == Type::kGauge) continue;
    if (!family.empty() && family.front()->latest.name != series.latest.name) {
      writer.WriteFamily(family);
      family.clear();
    }
    if (family.empty() || family.front()->latest.type == series.latest.type) family.push_back(&series);
  }
  if (!family.empty()) writer.WriteFamily(family);
  return writer.Finish();
}

}  // namespace stepscope::metrics
