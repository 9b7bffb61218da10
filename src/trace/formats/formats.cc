#include "trace/formats/formats.h"

#include <algorithm>
#include <span>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/io/byte_source.h"
#include "knowledge/engines/file_name.h"
#include "trace/kineto/detect.h"
#include "trace/kineto/reader.h"
#include "trace/vendors/collector.h"
#include "trace/vendors/vendors.h"

namespace stepscope::formats {
namespace {

namespace fs = std::filesystem;

struct Format {
  // In a folder, only files with such names are looked at.
  Pattern possible_names;
  // An empty or damaged file is reported rather than skipped if it has one of `endings`, and its name either matches
  // `certain_names` or follows an engine's naming of traces.
  Pattern certain_names, endings;
  // In a folder, the file is skipped if an export with this extension lies beside it and is not older.
  const char* exported_as = nullptr;
  bool (*sniff)(const fs::path& file);
  model::FileState (*check)(const fs::path& file) = [](const fs::path&) { return model::FileState{.whole = true}; };
  std::vector<model::Trace> (*read)(const std::string& path, const model::ReadOptions& options);
};

Pattern Names(const char* expression) { return Pattern(expression, Pattern::Case::kIgnored); }

// The last format takes whatever no other one recognises, including pipes, and reports what is wrong with it.
std::span<const Format> Formats() {
  static const Format kFormats[] = {
      {.possible_names = Names(R"(\.(sqlite3?|db|rpd)(\.(gz|zst|xz|bz2))?$)"),
       .sniff = vendors::IsDatabase,
       .read = vendors::ReadDatabase},
      {.possible_names = Names(R"(\.(nsys-rep|qdrep)$)"),
       .exported_as = ".sqlite",
       .sniff = vendors::IsNsightReport,
       .read = vendors::ReadNsightReport},
      {.possible_names = Names(R"(\.json(\.(gz|zst|xz|bz2))?$)"),
       .sniff = vendors::IsRocprofJson,
       .read = vendors::ReadRocprofJson},
      {.possible_names = Names(R"(\.csv(\.(gz|zst|xz|bz2))?$)"),
       .sniff = vendors::IsRocprofCsv,
       .read = vendors::ReadRocprofCsv},
      {.possible_names = Names(R"(\.[ct]sv(\.(gz|zst|xz|bz2))?$)"),
       .sniff = vendors::IsNsightCsv,
       .read = vendors::ReadNsightCsv},
      {.possible_names = Names(R"(\.json($|[^l])|\.(gz|zst|xz|bz2|trace)$)"),
       .certain_names = Names(R"(\.trace\.json)"),
       .endings = Names(R"(\.(json|gz|zst|xz|bz2)$)"),
       .sniff = kineto::Sniff,
       .check = kineto::CheckFile,
       .read = [](const std::string& path,
                  const model::ReadOptions& options) { return kineto::ReadTraceFile(path, options); }},
  };
  return kFormats;
}

bool HasExport(const fs::path& file, const Format& format) {
  if (format.exported_as == nullptr) return false;
  const fs::path exported = fs::path(file).replace_extension(format.exported_as);
  std::error_code ignored;
  // Copying a folder resets both times in either order, so a minute's difference is ignored.
  return fs::exists(exported, ignored) &&
         fs::last_write_time(exported, ignored) + std::chrono::minutes(1) > fs::last_write_time(file, ignored);
}

bool IsCertainName(const std::string& name, const Format& format) {
  return format.endings.FoundIn(name) &&
         (format.certain_names.FoundIn(name) || engines::ParseFileName(name).engine != nullptr);
}

const Format& FormatOf(const fs::path& file) {
  const std::span<const Format> formats = Formats();
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return formats.back();
  return *std::find_if(formats.begin(), formats.end() - 1, [&](const Format& format) { return format.sniff(file); });
}

}  // namespace

bool LooksLikeTrace(const fs::path& file) {
  return std::ranges::any_of(Formats(), [&](const Format& format) { return format.sniff(file); });
}

bool MayNameTrace(const fs::path& file) {
  static const Pattern kPassedOver = Names(R"(^\.|\.tmp$|\.jsonl)");
  const std::string name = file.filename();
  return !kPassedOver.FoundIn(name) &&
         std::ranges::any_of(Formats(), [&](const Format& format) { return format.possible_names.FoundIn(name); });
}

bool IsOtherJson(const fs::path& file, std::string_view content) {
  static const Pattern kOpening(R"(^\s*[\[{])"), kSigns(R"(\x00|"ph"|traceEvents|rocprofiler-sdk-tool)");
  return kOpening.FoundIn(content) && !kSigns.FoundIn(content) && !IsCertainName(file.filename(), Formats().back());
}

bool MayBeTrace(const fs::path& file) {
  const std::string name = file.filename();
  return MayNameTrace(file) && std::ranges::any_of(Formats(), [&](const Format& format) {
           if (!format.possible_names.FoundIn(name) || HasExport(file, format)) return false;
           return IsCertainName(name, format) || format.sniff(file);
         });
}

std::optional<StatedRank> PeekRank(const fs::path& file) {
  // Only the devices' properties come before it.
  constexpr std::size_t kHeadBytes = 64 << 10;
  static const Pattern kRank(R"("distributedInfo"\s*:\s*\{[^{}]*"rank"\s*:\s*(?P<number>\d+))"),
      kWorldSize(R"("distributedInfo"\s*:\s*\{[^{}]*"world_size"\s*:\s*(?P<number>\d+))");
  std::string head;
  try {
    head = io::ReadStart(file, kHeadBytes);
  } catch (const InputError&) {
    return std::nullopt;  // Reading the trace reports the cause.
  }
  const auto number = [&](const Pattern& pattern) {
    const auto groups = pattern.Match(head);
    return groups ? ParseNumber<int>(groups->at("number")) : std::nullopt;
  };
  const std::optional<int> rank = number(kRank), world_size = number(kWorldSize);
  if (!rank || !world_size || *rank >= *world_size || *world_size > model::kMaxRanks) return std::nullopt;
  return StatedRank{*rank, *world_size};
}

std::string DescribeOtherFile(const fs::path& file) {
  return kineto::DescribeNonTrace(vendors::HeadOf(file, /*binary=*/false), /*named=*/false);
}

model::FileState CheckTrace(const fs::path& file) { return FormatOf(file).check(file); }

std::vector<model::Trace> ReadTraces(const std::string& path, const model::ReadOptions& options) {
  return FormatOf(path).read(path, options);
}

}  // namespace stepscope::formats
