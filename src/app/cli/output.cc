#include "app/cli/output.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstring>

#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "report/html/page.h"

namespace stepscope::cli {
namespace {

std::string RenderReport(const OutputFlags& flags, const Report& report) {
  const std::string format = ChosenFormat(flags);
  if (format == "json") return DumpJson(report.json()) + '\n';
  if (format == "html") return html::ToHtml(report.page ? report.page() : report.json());
  if (format == "markdown") return render::ToMarkdown(report.markdown ? report.markdown() : report.document());
  return render::ToText(report.document(), flags.file.empty() ? StyleOf(STDOUT_FILENO) : TerminalStyle{});
}

}  // namespace

void AddOutputFlags(CLI::App& app, OutputFlags& flags) {
  app.add_option("--format", flags.format)->check(CLI::IsMember({"text", "markdown", "json", "html"}))->group("Output");
  app.add_option("-o,--output", flags.file)->type_name("FILE")->group("Output");
}

std::string ChosenFormat(const OutputFlags& flags) {
  if (!flags.format.empty()) return flags.format;
  const std::string file = Lower(flags.file);
  if (file.ends_with(".json")) return "json";
  if (file.ends_with(".html") || file.ends_with(".htm")) return "html";
  return file.ends_with(".md") ? "markdown" : "text";
}

void WriteReport(const OutputFlags& flags, const Report& report) {
  const std::string text = RenderReport(flags, report);
  if (flags.file.empty() || flags.file == "-") {
    WriteToStandardOutput(text);
  } else {
    WriteFileAtomically(flags.file, text);
  }
}

void WriteToStandardOutput(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw EnvironmentError(std::string("cannot write to standard output: ") + std::strerror(errno));
  }
}

}  // namespace stepscope::cli
