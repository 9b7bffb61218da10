// A table's columns, declared once. The list gives its rows in JSON, its table in text and Markdown, and its columns on
// the page:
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

// How a value is shown. Null is a dash. resources/web/table.js knows each by the name that columns.cc gives it.
enum CellKind : std::uint8_t {
  kWord,
  kName,     // From a trace: shortened to fit.
  kProse,    // Wrapped to fit.
  kKeyed,    // A category, which has a colour on the page.
  kVerdict,  // Of a change.
  kDigits,   // Text that is aligned as numbers are.
  kCount,
  kTime,
  kDelta,  // A time with its sign.
  kNoise,  // A time either way.
  kShare,
  kGrowth,  // A share with its sign. Null is blank.
  kRatio,
  kRate,
};

enum ColumnFlags : std::uint8_t {
  kJson = 1,
  kText = 2,  // And Markdown.
  kPage = 4,
  kShown = kText | kPage,
  kEverywhere = kJson | kShown,
  kUnlessEmpty = 8,  // Text leaves it out where no row has a value, as the page does with any column.
};

// The page's JSON also has the values of the columns that only the page shows.
enum class JsonFor : std::uint8_t { kUsers, kThePage };

// A column apart from its row's type, so that what reads it is compiled once.
struct AnyColumn {
  std::string_view key, title;
  CellKind kind = kWord;
  unsigned flags = kJson;
  std::string_view after;  // The key of the column that it is shown after, where JSON's order does not suit readers.
  Json (*get)(const void* row, const void* context, JsonFor reader) = nullptr;
  // Where it stands for the columns of a member of the row.
  const class AnyColumns* group = nullptr;
  const void* (*member)(const void* row) = nullptr;
};

class AnyColumns {
 public:
  AnyColumns(const AnyColumns&) = delete;
  AnyColumns& operator=(const AnyColumns&) = delete;

  // For each list that has a name: the key, title and kind of the columns that the page shows.
  static Json OfThePage();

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
  // A getter captures nothing. It takes the row, and if it needs them the context, then the JsonFor.
  struct Column : AnyColumn {
    template <typename Get>
    Column(const char* key, Get) : AnyColumn{.key = key, .get = Cell<Get>} {}

    template <typename Get>
    Column(const char* key, const char* title, CellKind kind, Get, unsigned flags = kEverywhere, const char* after = "")
        : AnyColumn{key, title, kind, flags, after, Cell<Get>} {}

    // The columns of the member that `Get` points to, in those of their outputs that `outputs` names.
    template <typename Member, typename Its, typename Get>
      requires std::is_same_v<Its, Context> || std::is_same_v<Its, std::monostate>
    Column(const Columns<Member, Its>& columns, Get, unsigned outputs = kEverywhere)
        : AnyColumn{.flags = outputs, .group = &columns, .member = MemberOf<Member, Get>} {}
  };

  // `name` is what the page asks for it by, and empty where it never does.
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

  // The rows whose column "share" reaches `min_share`. The page folds the others by the same column. A limit of 0 is
  // no limit.
  std::vector<Row> Listed(const std::vector<Row>& rows, const Context& context, double min_share,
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

// As a table shows it.
std::string CellText(CellKind kind, const Json& value);
// Unless it has no rows.
void AppendTable(Document& document, Table table);

}  // namespace stepscope::render
