// Declares a table's columns once. The list produces the table's rows in JSON, the table in text and Markdown, and its
// columns on the HTML page:
//
//   const Columns<RangeRow> kRanges("ranges", {
//       {"name", "Range", kName, [](auto& r) { return r.name; }},
//       {"gpu_ns", "GPU time", kTime, [](auto& r) { return r.gpu; }},
//       {"eager_launches", [](auto& r) { return r.eager_launches; }},  // Without a title: only in JSON.
//   });
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::render {

// How a value is formatted. Null is shown as a dash. resources/web/table.js knows each kind by its name in columns.cc.
enum CellKind : std::uint8_t {
  kWord,
  kName,     // A name from a trace, which is shortened to fit.
  kProse,    // Text that is wrapped to fit.
  kKeyed,    // A category, which has a colour on the page.
  kVerdict,  // The verdict on a change, such as "slower".
  kDigits,   // Text that is aligned as numbers are.
  kCount,
  kTime,
  kDelta,  // A time with its sign.
  kNoise,  // A time with "±" before it.
  kShare,
  kGrowth,  // A share with its sign. Null is blank.
  kRatio,
  kRate,
};

enum ColumnFlags : std::uint8_t {
  kJson = 1,
  kText = 2,  // Plain text and Markdown.
  kPage = 4,
  kShown = kText | kPage,
  kEverywhere = kJson | kShown,
  kUnlessEmpty = 8,  // Text omits the column if no row has a value, as the page does with every column.
};

// The page's JSON also has the values of the columns that only the page shows.
enum class JsonFor : std::uint8_t { kUsers, kPage };

// A column with its row's type erased, so that the code that reads it is compiled only once.
struct AnyColumn {
  std::string_view key, title;
  CellKind kind = kWord;
  unsigned flags = kJson;
  // If this is set, the column is shown after the one with this key instead of in JSON's order.
  std::string_view after;
  Json (*get)(const void* row, const void* context, JsonFor reader) = nullptr;
  // These are set if this entry stands for all the columns of one of the row's members.
  const class AnyColumns* group = nullptr;
  const void* (*member)(const void* row) = nullptr;
};

class AnyColumns {
 public:
  AnyColumns(const AnyColumns&) = delete;
  AnyColumns& operator=(const AnyColumns&) = delete;

  // Returns, for each named list, the key, title and kind of the columns that the page shows.
  static Json DescribeForPage();

 protected:
  explicit AnyColumns(std::string_view name);
  ~AnyColumns();

  void Add(const AnyColumn& column);
  Json Object(const void* row, const void* context, JsonFor reader) const;
  Json Array(const std::vector<const void*>& rows, const void* context, JsonFor reader) const;
  Table MakeTable(const std::vector<const void*>& rows, const void* context) const;
  double ShareOf(const void* row, const void* context) const;

 private:
  std::vector<const AnyColumn*> ShownIn(ColumnFlags output) const;

  std::string_view name_;
  std::vector<AnyColumn> columns_;
};

template <typename Value>
Json CellOf(Value value) {  // NOLINT(performance-unnecessary-value-param): a Json is moved.
  if constexpr (NamedEnum<Value>) {
    return EnumName(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? CellOf(*value) : Json();
  } else {
    return Json(std::move(value));
  }
}

// `Context` is what a row's values depend on besides the row, such as the whole that it is a share of.
template <typename Row, typename Context = std::monostate>
class Columns : public AnyColumns {
 public:
  // A getter must capture nothing. Its parameters are the row, then optionally the context, then optionally a JsonFor.
  struct Column : AnyColumn {
    template <typename Get>
    Column(const char* key, Get) : AnyColumn{.key = key, .get = Cell<Get>} {}

    template <typename Get>
    Column(const char* key, const char* title, CellKind kind, Get, unsigned flags = kEverywhere, const char* after = "")
        : AnyColumn{key, title, kind, flags, after, Cell<Get>} {}

    // Includes the columns of the member that `Get` points to, but only in the given `outputs`.
    template <typename Member, typename Its, typename Get>
      requires std::is_same_v<Its, Context> || std::is_same_v<Its, std::monostate>
    Column(const Columns<Member, Its>& columns, Get, unsigned outputs = kEverywhere)
        : AnyColumn{.flags = outputs, .group = &columns, .member = MemberOf<Member, Get>} {}
  };

  // The page looks the list up by `name`, which is empty if the page does not use the list.
  Columns(std::string_view name, std::initializer_list<Column> columns) : AnyColumns(name) {
    for (const Column& column : columns) Add(column);
  }

  Json ToJson(const Row& row, const Context& context = {}, JsonFor reader = JsonFor::kUsers) const {
    return Object(&row, &context, reader);
  }
  // The items are rows, or pointers to rows.
  template <typename Item>
  Json ToJson(const std::vector<Item>& rows, const Context& context = {}, JsonFor reader = JsonFor::kUsers) const {
    return Array(Addresses(rows), &context, reader);
  }
  template <typename Item>
  Table ToTable(const std::vector<Item>& rows, const Context& context = {}) const {
    return MakeTable(Addresses(rows), &context);
  }

  // Returns up to `limit` rows whose "share" column is at least `min_share`. A limit of 0 means no limit. The page
  // collapses the other rows by the same column.
  std::vector<Row> SelectByShare(const std::vector<Row>& rows, const Context& context, double min_share,
                                 std::size_t limit = 0) const {
    std::vector<Row> listed;
    for (const Row& row : rows) {
      if ((limit == 0 || listed.size() < limit) && ShareOf(&row, &context) >= min_share) listed.push_back(row);
    }
    return listed;
  }

 private:
  template <typename Get>
  static Json Cell(const void* any_row, const void* any_context, JsonFor reader) {
    const Row& row = *static_cast<const Row*>(any_row);
    if constexpr (requires { Get{}(row); }) {
      return CellOf(Get{}(row));
    } else if constexpr (requires(const Context& context) { Get{}(row, context); }) {
      return CellOf(Get{}(row, *static_cast<const Context*>(any_context)));
    } else {
      return CellOf(Get{}(row, *static_cast<const Context*>(any_context), reader));
    }
  }

  template <typename Member, typename Get>
  static const void* MemberOf(const void* row) {
    const Member* member = Get{}(*static_cast<const Row*>(row));
    return member;
  }

  static const Row* Address(const Row& row) { return &row; }
  static const Row* Address(const Row* row) { return row; }
  template <typename Item>
  static std::vector<const void*> Addresses(const std::vector<Item>& rows) {
    std::vector<const void*> addresses(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) addresses[i] = Address(rows[i]);
    return addresses;
  }
};

// Formats a value as a table shows it.
std::string CellText(CellKind kind, const Json& value);
// Does nothing if the table has no rows.
void AppendTable(Document& document, Table table);

}  // namespace stepscope::render
