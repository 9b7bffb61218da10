#include "report/sections/columns.h"

#include <gmock/gmock.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "report/html/page.h"

namespace stepscope::sections {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Launch {
  std::string name;
  Nanos total = 0;
  std::optional<Nanos> queued;
};

const std::vector<Launch> kLaunches = {{"gemm", 3000, 1500}, {"norm", 1000, std::nullopt}};

std::vector<std::string> Titles(const render::Table& table) {
  std::vector<std::string> titles;
  titles.reserve(table.columns.size());
  for (const render::Column& column : table.columns) titles.push_back(column.title);
  return titles;
}

std::string PageWith(const Columns<Launch>& columns) {
  return html::ToHtml({{"rows", columns.ToJson(kLaunches, {}, JsonFor::kPage)}});
}

// page_test.py shows that the page draws whichever columns it is given.
TEST(Columns, OneMoreLineReachesEveryFormat) {
  {
    const Columns<Launch> before("launches", {{"name", "Kernel", kName, [](auto& r) { return r.name; }}});
    EXPECT_EQ(before.ToJson(kLaunches).dump(), R"([{"name":"gemm"},{"name":"norm"}])");
    EXPECT_THAT(PageWith(before), Not(HasSubstr("queued_ns")));
  }
  const Columns<Launch> after("launches", {{"name", "Kernel", kName, [](auto& r) { return r.name; }},
                                           {"queued_ns", "Queued", kTime, [](auto& r) { return r.queued; }}});
  const std::string rows = R"([{"name":"gemm","queued_ns":1500},{"name":"norm","queued_ns":null}])";
  EXPECT_EQ(after.ToJson(kLaunches).dump(), rows);
  EXPECT_EQ(render::ToText({after.ToTable(kLaunches)}, {}), "Kernel   Queued\ngemm    1.50 us\nnorm          -\n");
  EXPECT_EQ(render::ToMarkdown({after.ToTable(kLaunches)}),
            "|Kernel|Queued|\n|---|--:|\n|`gemm`|1.50 us|\n|`norm`|-|\n");
  EXPECT_THAT(PageWith(after),
              testing::AllOf(HasSubstr(rows), HasSubstr(R"({"key":"queued_ns","title":"Queued","kind":"time"})")));
}

TEST(Columns, EachOutputHasItsOwnInItsOwnOrder) {
  const Columns<Launch> columns("launches",
                                {
                                    {"total_ns", "Time", kTime, [](auto& r) { return r.total; }, kEverywhere, "name"},
                                    {"name", "Kernel", kName, [](auto& r) { return r.name; }},
                                    {"data", [](auto&) { return 1; }},
                                    {"text", "Text", kCount, [](auto&) { return 2; }, kText},
                                    {"page", "Page", kCount, [](auto&) { return 3; }, kPage},
                                });
  EXPECT_EQ(columns.ToJson(kLaunches[0]).dump(), R"({"total_ns":3000,"name":"gemm","data":1})");
  EXPECT_EQ(columns.ToJson(kLaunches[0], {}, JsonFor::kPage).dump(),
            R"({"total_ns":3000,"name":"gemm","data":1,"page":3})");
  EXPECT_THAT(Titles(columns.ToTable(kLaunches)), ElementsAre("Kernel", "Time", "Text"));
  EXPECT_EQ(JsonArray(render::AnyColumns::DescribeForPage().at("launches"),
                      [](const Json& column) { return column["title"]; })
                .dump(),
            R"(["Kernel","Time","Page"])");
}

TEST(Columns, AMembersColumnsAreReusedAndMayBeEmpty) {
  struct Pair {
    int stream = 0;
    Launch launch;
  };
  const Columns<Launch> inner(
      "", {{"queued_ns", "Queued", kTime, [](auto& r) { return r.queued; }, kEverywhere | kUnlessEmpty}});
  const Columns<Pair> outer("", {{"stream", "Stream", kCount, [](auto& r) { return r.stream; }},
                                 {inner, [](auto& r) { return &r.launch; }, kShown}});
  const std::vector<Pair> queued = {{7, kLaunches[0]}};
  EXPECT_THAT(outer.ToTable(queued).rows, ElementsAre(ElementsAre("7", "1.50 us")));
  EXPECT_EQ(outer.ToJson(queued).dump(), R"([{"stream":7}])");
  EXPECT_THAT(Titles(outer.ToTable(std::vector<Pair>{{7, kLaunches[1]}})), ElementsAre("Stream"));
}

TEST(Columns, RowsAreListedByTheirShare) {
  const Columns<Launch, Nanos> columns("", {{"share", [](auto& r, Nanos whole) { return Share(r.total, whole); }}});
  EXPECT_EQ(columns.SelectByShare(kLaunches, 4000, 0.25).size(), 2U);
  EXPECT_EQ(columns.SelectByShare(kLaunches, 4000, 0.26).size(), 1U);
  EXPECT_THAT(columns.SelectByShare(kLaunches, 4000, 0, 1), ElementsAre(testing::Field(&Launch::name, "gemm")));
}

TEST(Columns, MistakesInAListAreReported) {
  const Columns<Launch> columns("launches",
                                {{"name", "Kernel", kName, [](auto& r) { return r.name; }, kEverywhere, "nmae"}});
  EXPECT_THROW(columns.ToTable(kLaunches), std::logic_error);
  EXPECT_THROW(columns.SelectByShare(kLaunches, {}, 0), std::logic_error);
  EXPECT_THROW(Columns<Launch>("launches", {}), std::logic_error);
}

}  // namespace
}  // namespace stepscope::sections
