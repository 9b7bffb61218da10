#include <gmock/gmock.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/statistics.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "tests/support/paths.h"

namespace stepscope {
namespace {

TEST(Text, PrintableEscapesControlCharacters) {
  EXPECT_EQ(Printable("a\x1b[2Jb\n\xc2\x9b"), "a\\x1b[2Jb\\n\\x9b");
  EXPECT_EQ(Printable("é\xff"), "é\xef\xbf\xbd");
}

TEST(Text, ShortenKeepsBothEnds) { EXPECT_EQ(Shorten("ééééé_middle_ààààà", 8), "ééééé…àà"); }

TEST(Text, ShellQuoteMakesOneWord) {
  EXPECT_EQ(ShellQuote("--tp=4"), "--tp=4");
  EXPECT_EQ(ShellQuote("it's $(x)"), "'it'\\''s $(x)'");
}

TEST(Units, KeepThreeDigits) {
  EXPECT_EQ(FormatDuration(4312), "4.31 us");
  EXPECT_EQ(FormatDuration(999'700), "1.00 ms");
  EXPECT_EQ(FormatBytes(107'000'000), "107 MB");
  EXPECT_EQ(FormatCount(2, "launch"), "2 launches");
}

TEST(Statistics, QuantileInterpolates) {
  EXPECT_EQ(Median<Nanos>({40, 10, 20, 30}), 25);
  EXPECT_DOUBLE_EQ(Quantile<double>({1, 2, 3}, 0.9), 2.8);
}

TEST(AtomicFile, LeavesTheOldContentUnlessCommitted) {
  const test::TemporaryFolder folder;
  const std::string path = folder.Write("report", "old");
  AtomicFile(path).Write("new");
  EXPECT_EQ(ReadFile(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_THROW(WriteFileAtomically(folder.path() / "absent/report", ""), EnvironmentError);
}

}  // namespace
}  // namespace stepscope
