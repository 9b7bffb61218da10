// A trace must read the same after an editor, Windows or another tool has saved it again. A truncated one keeps its
// start.
#include <gmock/gmock.h>
#include <zlib.h>

#include <algorithm>
#include <functional>
#include <random>

#include "base/core/text.h"
#include "tests/trace/kineto/describe.h"
#include "tests/trace/kineto/document.h"

namespace stepscope::test {
namespace {

// Compresses with zlib, so that ISA-L is not checked against itself. `labelled` adds every optional header field.
std::string GzipMember(std::string content, bool labelled = false) {
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
  Bytef name[] = "trace.json";
  Bytef extra[] = {'B', 'C', 2, 0, 1, 2};
  gz_header header{.extra = extra, .extra_len = sizeof extra, .name = name, .comment = name, .hcrc = 1};
  if (labelled) deflateSetHeader(&stream, &header);
  std::string out(content.size() + 200, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::size_t InflatedSize(std::string bytes) {
  z_stream stream{};
  inflateInit2(&stream, 31);
  std::string out(1 << 20, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  return stream.total_out;
}

void ForEachNode(Node& node, const std::function<void(Node&)>& visit) {
  visit(node);
  for (Node& child : node.children) ForEachNode(child, visit);
}

bool IsTime(const Node& node) { return (node.key == "ts" || node.key == "dur") && Contains(node.token, "."); }

void Escape(Node& node) {
  if (!node.token.starts_with('"')) return;
  std::string escaped;
  for (const char c : node.token) {
    escaped += c == '/'   ? "\\/"
               : c == '<' ? "\\u003c"
               : c == '>' ? "\\u003E"
               : c == ':' ? "\\u003a"
                          : std::string(1, c);
  }
  node.token = escaped;
}

void DropTrailingZeros(Node& node) {
  if (!IsTime(node)) return;
  node.token.erase(node.token.find_last_not_of('0') + 1);
  if (node.token.ends_with('.')) node.token.pop_back();
}

void UseExponent(Node& node) {
  if (!IsTime(node)) return;
  const std::size_t point = node.token.find('.');
  node.token = node.token.erase(point, 1).insert(1, ".") + "e+" + std::to_string(point - 1);
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string out = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) out += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return out;
}

class Resaver {
 public:
  explicit Resaver(unsigned seed) : random_(seed) {}

  std::string Save(Node trace) {
    std::vector<Node>& events = trace["traceEvents"].children;
    if (Choose("shuffled events")) std::shuffle(events.begin(), events.end(), random_);
    if (Choose("escapes")) ForEachNode(trace, Escape);
    if (Choose("no trailing zeros")) {
      ForEachNode(trace, DropTrailingZeros);
    } else if (Choose("exponents")) {
      ForEachNode(trace, UseExponent);
    }
    OrderKeys(trace);
    const Style styles[] = {{"", "", ""}, {"", "", " "}, {"\n", "\t"}, {"\r\n", "  "}};
    return Encode(Write(trace, styles[random_() % 4]));
  }
  const std::string& choices() const { return choices_; }

 private:
  bool Choose(const char* what) {
    const bool chosen = random_() % 3 == 0;
    if (chosen) choices_ += std::string(what) + "; ";
    return chosen;
  }

  void OrderKeys(Node& trace) {
    const bool sorted = Choose("sorted keys");
    const bool shuffled = !sorted && Choose("shuffled keys");
    ForEachNode(trace, [&](Node& node) {
      std::vector<Node>& members = node.children;
      if (node.token != "{") return;
      if (sorted) std::sort(members.begin(), members.end(), [](auto& a, auto& b) { return a.key < b.key; });
      if (shuffled) std::shuffle(members.begin(), members.end(), random_);
    });
    if (Choose("metadata last")) std::swap(trace.children.front(), trace["traceEvents"]);
  }

  std::string Encode(std::string text) {
    if (Choose("UTF-16")) {
      const bool big_endian = Choose("big-endian");
      text = Utf16(text, big_endian);
    } else if (Choose("BOM")) {
      text.insert(0, "\xef\xbb\xbf");
    }
    if (Choose("plain")) return text;
    std::string members;
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random_() % 4 == 0 ? random_() % 3 : random_() % 100'000;
      members += GzipMember(text.substr(at, size), random_() % 2 == 0);
    }
    return Choose("gzipped twice") ? GzipMember(members) : members + std::string(random_() % 9, '\0');
  }

  std::mt19937 random_;
  std::string choices_;
};

TEST(Resaved, AnyMixOfSpellingsGivesTheSameTrace) {
  const std::string expected = Describe({ReadOne(Write(SampleTrace()))});
  for (unsigned seed = 0; seed < 30; ++seed) {
    Resaver resaver(seed);
    kineto::ReadStatistics statistics;
    const model::Trace trace = ReadOne(resaver.Save(SampleTrace()), 3000 + 997 * seed, 1 + seed % 3, &statistics);
    EXPECT_EQ(Difference(Describe({trace}), expected), "") << "seed " << seed << ": " << resaver.choices();
    EXPECT_LE(statistics.slow_events, 1) << "seed " << seed << ": " << resaver.choices();
  }
}

TEST(Resaved, EventsAloneNeedNoObjectBracketsOrCommas) {
  Node trace = SampleTrace();
  std::vector<std::string> events;
  for (const Node& event : trace["traceEvents"].children) events.push_back(Write(event));
  const std::string expected = DescribeEvents(ReadOne(Write(trace)));
  for (const std::string& text :
       {'[' + Joined(events) + ']', '[' + Joined(events) + ",\n", Join(events, "\n") + '\n'}) {
    const model::Trace read = ReadOne(text, 20'000, 2);
    EXPECT_EQ(Difference(DescribeEvents(read), expected), "");
    EXPECT_EQ(WarningsOf(read), "");
  }
}

class Truncated : public testing::Test {
 protected:
  Truncated() {
    for (int i = 1; i <= 8; ++i) events_.push_back(KernelEvent(i, "f(x) }", R"("grid": [[1], [2]], )"));
    text_ = Wrapped(events_);
    text_.insert(text_.size() - 1, R"(, "distributedInfo": {"rank": 0})");
  }

  // `bytes` hold the first `size` of the text.
  void Check(std::string_view bytes, std::size_t size) {
    SCOPED_TRACE(text_.substr(0, size));
    const auto whole = std::count_if(events_.begin(), events_.end(), [&](const std::string& event) {
      return text_.find(event) + event.size() <= size;
    });
    if (whole == 0) {
      EXPECT_THROW(ReadOne(bytes), kineto::NotATrace);
      return;
    }
    const model::Trace trace = ReadOne(bytes, 50 + size % 700, 1 + size % 2);
    EXPECT_EQ(trace.gpu.size(), whole);
    EXPECT_TRUE(trace.partial);
    EXPECT_EQ(WarningsOf(trace), "truncated 1");
  }

  std::vector<std::string> events_;
  std::string text_;
};

TEST_F(Truncated, PlainAtAnyByte) {
  for (std::size_t size = 0; size < text_.size() && !HasFailure(); ++size) Check(text_.substr(0, size), size);
}

TEST_F(Truncated, GzippedAtAnyByte) {
  const std::string bytes = GzipMember(text_, true);
  for (std::size_t size = 0; size < bytes.size() && !HasFailure(); ++size) {
    Check(bytes.substr(0, size), InflatedSize(bytes.substr(0, size)));
  }
}

TEST(Gzip, ALargeCutFileGivesWhatZlibCanInflate) {
  const std::string text = Write(SampleTrace());
  const std::string bytes = GzipMember(text);
  for (std::size_t size = 2000; size < bytes.size(); size += bytes.size() / 7) {
    const std::string cut = bytes.substr(0, size);
    const std::string expected = DescribeEvents(ReadOne(text.substr(0, InflatedSize(cut))));
    EXPECT_EQ(Difference(DescribeEvents(ReadOne(cut, size, 2)), expected), "");
  }
}

TEST(Gzip, CorruptionIsReported) {
  const std::string sound = GzipMember(Write(SampleTrace()));
  std::string bytes = sound;
  bytes[bytes.size() - 6] ^= 1;
  EXPECT_EQ(WarningsOf(ReadOne(bytes)), "bad_checksum 1");
  // Another rank's stream takes over midway.
  const std::string other = GzipMember(Write(SampleTrace(), {"\n", " "}));
  const model::Trace trace = ReadOne(sound.substr(0, sound.size() / 2) + other.substr(sound.size() / 2));
  EXPECT_THAT(WarningsOf(trace), testing::ContainsRegex("truncated|bad_checksum"));
}

}  // namespace
}  // namespace stepscope::test
