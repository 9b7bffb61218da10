// Reads a stretch of events with the cache of layouts and without it. The two must agree on any text.
#pragma once

#include <string>
#include <string_view>

#include "tests/trace/kineto/describe.h"
#include "trace/kineto/event_parser.h"
#include "trace/kineto/importer.h"
#include "trace/kineto/scanner.h"

namespace stepscope::test {

// `parse(text, batch)` is given the text with its padding.
template <typename Parse>
std::string DescribeParse(std::string_view events, Parse parse) {
  const std::string padded = std::string(events) + std::string(kineto::kTextPadding, '7');
  kineto::Batch batch;
  kineto::Importer importer({});
  try {
    parse(std::string_view(padded).substr(0, events.size()), batch);
    importer.Add(batch);
  } catch (const model::LimitExceeded&) {
    return "refused";
  }
  std::string text = Describe(importer.Finish("trace", {}, 1));
  const kineto::EventCounts& counts = importer.counts();
  for (const auto count :
       {counts.events, counts.repaired, counts.skipped, counts.blank, counts.bad_times, counts.bad_ids}) {
    text += std::to_string(count) + '\n';
  }
  return text;
}

inline std::string ReadByLayouts(std::string_view events) {
  return DescribeParse(events, [](std::string_view text, kineto::Batch& batch) {
    kineto::Layouts layouts;
    kineto::ParseEvents(text, true, layouts, batch);
  });
}

inline std::string ReadByScanner(std::string_view events) {
  return DescribeParse(events, [](std::string_view text, kineto::Batch& batch) {
    kineto::TolerantParser parser(text, true, batch);
    std::size_t at = kineto::SkipSeparators(text, 0);
    while (at < text.size() && text[at] != ']' && parser.Advance(at)) at = kineto::SkipSeparators(text, at);
  });
}

}  // namespace stepscope::test
