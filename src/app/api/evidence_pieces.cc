#include "app/api/evidence_pieces.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <tuple>

#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::api {
namespace {

struct PieceName {
  std::string log;  // The path, without whatever tells the pieces of one log apart.
  bool is_errors = false;
  // Sorts oldest first: dated pieces, numbered ones with the highest number first, and then the current one.
  std::tuple<int, std::string, int> age{2, "", 0};
  bool is_compressed = false;
  std::string path;

  auto place() const { return std::tie(is_errors, age); }
};

PieceName ParsePieceName(const std::string& path) {
  static const Pattern kCompressed(R"(^(?P<rest>.+)\.(gz|zst|xz|bz2)$)");
  static const Pattern kRotated(
      R"(^(?P<rest>.+\.(log|txt|(std)?out|(std)?err))(\.(?P<number>\d{1,3})|[.-](?P<date>20\d\d-?\d\d-?\d\d[-_T\d]*))$)");
  static const Pattern kStream(R"(^(?P<before>(.*[-_.])?)(std)?(?P<stream>out|err)(?P<after>(\.(log|txt))?)$)");
  static const Pattern kHourly(R"(^(?P<rest>sglang-request-metrics)-(?P<date>\d{8}_\d\d)\.log$)");
  PieceName piece{.path = path};
  std::string name = std::filesystem::path(path).filename();
  if (auto groups = kCompressed.Match(name)) {
    name = (*groups)["rest"];
    piece.is_compressed = true;
  }
  if (auto groups = kRotated.Match(name)) {
    name = (*groups)["rest"];
    piece.age = {groups->contains("number"), (*groups)["date"], -ParseNumber<int>((*groups)["number"]).value_or(0)};
  }
  if (auto groups = kHourly.Match(name)) {
    name = (*groups)["rest"];
    piece.age = {0, (*groups)["date"], 0};
  }
  if (auto groups = kStream.Match(name)) {
    name = (*groups)["before"] + "/" + (*groups)["after"];
    piece.is_errors = (*groups)["stream"] == "err";
  }
  piece.log = (std::filesystem::path(path).parent_path().lexically_normal() / "").native() + name;
  return piece;
}

// Numbers that begin at 0, with no current file beside them, are more likely those of replicas or nodes.
bool AreNumberedServers(const std::vector<PieceName>& pieces) {
  const auto has_age = [&](int kind) {
    return std::ranges::count(pieces, std::tuple(kind, std::string(), 0), &PieceName::age) > 0;
  };
  return has_age(1) && !has_age(2);
}

class PiecesSource : public io::ByteSource {
 public:
  PiecesSource(const std::vector<std::string>& pieces, Warnings& warnings) : pieces_(pieces), warnings_(warnings) {}

  std::size_t Read(char* buffer, std::size_t size) override {
    std::size_t done = 0;
    while (done < size && index_ < pieces_.size()) {
      if (text_ == nullptr) text_ = io::Decode(io::OpenFile(pieces_[index_], state_), state_);
      const std::size_t count = text_->Read(buffer + done, size - done);
      if (count > 0) ends_line_ = buffer[done + count - 1] == '\n';
      done += count;
      if (done == size) break;
      ClosePiece();
      if (!ends_line_ && index_ < pieces_.size()) buffer[done++] = '\n';
    }
    return done;
  }

 private:
  void ClosePiece() {
    const std::string path = pieces_[index_] == "-" ? "standard input" : pieces_[index_];
    state_.ThrowIfUnsupported(path);
    if (!state_.cut.empty()) {
      warnings_.push_back(Damage(
          "truncated", fmt::format("{}: {}, so the figures cover only what comes before the cut.", path, state_.cut)));
    } else if (state_.bad_checksum) {
      warnings_.push_back(Damage(
          "bad_checksum", fmt::format("{} fails its checksum, so some figures may be wrong. Copy it again.", path)));
    }
    text_.reset();
    state_ = {};
    ++index_;
  }

  const std::vector<std::string>& pieces_;
  Warnings& warnings_;
  std::size_t index_ = 0;
  io::SourceState state_;
  std::unique_ptr<io::ByteSource> text_;
  bool ends_line_ = true;
};

}  // namespace

std::vector<std::vector<std::string>> GroupLogPieces(const std::vector<std::string>& logs,
                                                     const std::vector<std::string>& others) {
  std::vector<std::vector<PieceName>> groups;
  std::map<std::string, std::size_t> index_of;
  for (const std::string& path : logs) {
    const PieceName piece = ParsePieceName(path);
    const auto [found, is_new] = index_of.try_emplace(piece.log, groups.size());
    (is_new ? groups.emplace_back() : groups[found->second]).push_back(piece);
  }
  for (const std::string& path : others) {
    const PieceName piece = ParsePieceName(path);
    if (const auto found = index_of.find(piece.log); found != index_of.end()) groups[found->second].push_back(piece);
  }
  std::vector<std::vector<std::string>> result;
  for (std::vector<PieceName>& pieces : groups) {
    std::ranges::sort(pieces, {},
                      [](const PieceName& piece) { return std::tuple(piece.place(), piece.is_compressed); });
    const bool are_servers = AreNumberedServers(pieces);
    const std::size_t whole = result.size();
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      // Of a file and its compressed twin, the second is a copy if it begins alike, and another log if it does not.
      const bool is_twin = i > 0 && pieces[i].place() == pieces[i - 1].place();
      constexpr std::size_t kComparedBytes = 4096;
      if (is_twin && io::ReadStart(pieces[i].path, kComparedBytes) == io::ReadStart(pieces[i - 1].path, kComparedBytes))
        continue;
      (i == 0 || is_twin || are_servers ? result.emplace_back() : result[whole]).push_back(pieces[i].path);
    }
  }
  return result;
}

std::unique_ptr<io::ByteSource> OpenPieces(const std::vector<std::string>& pieces, Warnings& warnings) {
  return std::make_unique<PiecesSource>(pieces, warnings);
}

}  // namespace stepscope::api
