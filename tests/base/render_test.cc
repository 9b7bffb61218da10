#include <gmock/gmock.h>

#include "base/core/text.h"
#include "base/render/document.h"

namespace stepscope::render {
namespace {

TEST(Markdown, UsersTextStaysText) {
  const Table table{{{"Kernel", Column::kName}}, {{"a|`<b>\n"}, {"f<int>"}}};
  EXPECT_EQ(ToMarkdown({Paragraph{"# [x](y) _a_b"}, table}),
            "\\# \\[x\\](y) \\_a_b\n\n|Kernel|\n|---|\n|a\\|\\`&lt;b\\>\\\\n|\n|`f<int>`|\n");
}

TEST(PlainText, WrapsAtSpacesOnly) {
  EXPECT_THAT(Wrap("ab cd é --a-long-flag f", 7), testing::ElementsAre("ab cd é", "--a-long-flag", "f"));
  EXPECT_THAT(Wrap("", 7), testing::ElementsAre(""));
}

TEST(PlainText, TablesFitTheTerminal) {
  const Table table{{{"Kernel", Column::kName}, {"Time", Column::kNumber}, {"Site", Column::kName}},
                    {{std::string(200, 'k'), "1.00 ms", std::string(200, 's')}}};
  for (const std::size_t width : {40, 80, 132}) {
    const std::string text = ToText({table}, {.width = width});
    EXPECT_THAT(text, testing::AllOf(testing::HasSubstr("1.00 ms"), testing::HasSubstr("sss")));
    for (const std::string_view line : Split(text, '\n')) EXPECT_LE(DisplayWidth(line), width) << text;
  }
}

}  // namespace
}  // namespace stepscope::render
