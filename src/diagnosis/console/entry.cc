#include "diagnosis/console/entry.h"

#include <fmt/format.h>

#include "base/core/text.h"

namespace stepscope::console {

std::string Describe(const Entry& entry, std::size_t detail_lines) {
  std::string text = Printable(entry.message);
  if (!entry.processes.empty()) text += " [" + Printable(Join(entry.processes, ", ")) + "]";
  if (entry.count > 1) text += fmt::format(" ({} times)", entry.count);
  if (!entry.detail.empty() && detail_lines > 0) {
    const std::vector<std::string_view> lines = Split(entry.detail, '\n');
    const std::size_t skipped = lines.size() > detail_lines ? lines.size() - detail_lines : 0;
    if (skipped > 0) text += fmt::format("\n  ({} earlier lines)", skipped);
    for (std::size_t i = skipped; i < lines.size(); ++i) text += "\n  " + Printable(lines[i]);
  }
  if (!entry.advice.empty()) text += "\n" + entry.advice;
  return text;
}

}  // namespace stepscope::console
