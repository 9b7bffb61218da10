#include "base/render/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "base/core/units.h"

namespace stepscope::render {

constexpr auto NamesOf(CellKind) {
  return std::to_array<Named<CellKind>>({{kWord, "word"},
                                         {kName, "name"},
                                         {kProse, "prose"},
                                         {kKeyed, "keyed"},
                                         {kVerdict, "verdict"},
                                         {kDigits, "digits"},
                                         {kCount, "count"},
                                         {kTime, "time"},
                                         {kDelta, "delta"},
                                         {kNoise, "noise"},
                                         {kShare, "share"},
                                         {kGrowth, "growth"},
                                         {kRatio, "ratio"},
                                         {kRate, "rate"}});
}

namespace {

// From tenfold on, "12x" is easier to read than a percentage.
constexpr double kGrowthAsFactor = 9;

std::map<std::string_view, const AnyColumns*>& NamedLists() {
  static std::map<std::string_view, const AnyColumns*> lists;
  return lists;
}

Column::Kind LayoutOf(CellKind kind) {
  if (kind == kName) return Column::kName;
  if (kind == kProse) return Column::kProse;
  return kind == kWord || kind == kKeyed || kind == kVerdict ? Column::kWord : Column::kNumber;
}

Json ValueOf(const AnyColumn& column, const void* row, const void* context, JsonFor reader = JsonFor::kUsers) {
  return column.get(column.member != nullptr ? column.member(row) : row, context, reader);
}

}  // namespace

AnyColumns::AnyColumns(std::string_view name) : name_(name) {
  if (!name.empty() && !NamedLists().emplace(name, this).second)
    throw std::logic_error("two tables are named " + std::string(name));
}

AnyColumns::~AnyColumns() {
  if (!name_.empty()) NamedLists().erase(name_);
}

void AnyColumns::Add(const AnyColumn& column) {
  if (column.group == nullptr) return columns_.push_back(column);
  for (AnyColumn inner : column.group->columns_) {
    if (inner.member != nullptr) throw std::logic_error("groups of columns do not nest");
    inner.member = column.member;
    inner.flags &= column.flags | kUnlessEmpty;
    columns_.push_back(inner);
  }
}

std::vector<const AnyColumn*> AnyColumns::ShownIn(ColumnFlags output) const {
  std::vector<const AnyColumn*> shown(columns_.size());
  for (std::size_t i = 0; i < shown.size(); ++i) shown[i] = &columns_[i];
  for (const AnyColumn& column : columns_) {
    if (column.after.empty()) continue;
    std::erase(shown, &column);
    const auto place = std::ranges::find(shown, column.after, &AnyColumn::key);
    if (place == shown.end()) throw std::logic_error("no column has the key " + std::string(column.after));
    shown.insert(place + 1, &column);
  }
  std::erase_if(shown, [&](const AnyColumn* column) { return column->title.empty() || (column->flags & output) == 0; });
  return shown;
}

Json AnyColumns::Object(const void* row, const void* context, JsonFor reader) const {
  const unsigned outputs = reader == JsonFor::kPage ? kJson | kPage : kJson;
  Json json = Json::object();
  for (const AnyColumn& column : columns_) {
    if ((column.flags & outputs) != 0) json[std::string(column.key)] = ValueOf(column, row, context, reader);
  }
  return json;
}

Json AnyColumns::Array(const std::vector<const void*>& rows, const void* context, JsonFor reader) const {
  return JsonArray(rows, [&](const void* row) { return Object(row, context, reader); });
}

Table AnyColumns::MakeTable(const std::vector<const void*>& rows, const void* context) const {
  Table table;
  table.rows.resize(rows.size());
  for (const AnyColumn* column : ShownIn(kText)) {
    bool wanted = (column->flags & kUnlessEmpty) == 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Json value = ValueOf(*column, rows[i], context);
      const std::string& text = table.rows[i].emplace_back(CellText(column->kind, value));
      wanted = wanted || (!value.is_null() && !text.empty());
    }
    if (wanted) {
      table.columns.push_back({std::string(column->title), LayoutOf(column->kind)});
    } else {
      for (auto& row : table.rows) row.pop_back();
    }
  }
  return table;
}

double AnyColumns::ShareOf(const void* row, const void* context) const {
  const auto share = std::ranges::find(columns_, "share", &AnyColumn::key);
  if (share == columns_.end()) throw std::logic_error("rows are listed by a column \"share\"");
  return ValueOf(*share, row, context).get<double>();
}

Json AnyColumns::DescribeForPage() {
  Json json = Json::object();
  for (const auto& [name, list] : NamedLists()) {
    json[std::string(name)] = JsonArray(list->ShownIn(kPage), [](const AnyColumn* column) {
      return Json{{"key", column->key}, {"title", column->title}, {"kind", EnumName(column->kind)}};
    });
  }
  return json;
}

std::string CellText(CellKind kind, const Json& value) {
  if (value.is_null()) return kind == kGrowth ? "" : "-";
  if (value.is_string()) return value.get<std::string>();
  const double number = value.is_number() ? value.get<double>() : 0;
  switch (kind) {
    case kTime:
      return FormatDuration(value.get<Nanos>());
    case kDelta:
      return (number > 0 ? "+" : "") + FormatDuration(value.get<Nanos>());
    case kNoise:
      return "±" + FormatDuration(value.get<Nanos>());
    case kShare:
      return FormatShare(number);
    case kGrowth:
      return number >= kGrowthAsFactor ? fmt::format("{:.0f}x", number + 1) : FormatChange(number);
    case kRatio:
      return fmt::format("{:.2f}x", number);
    case kRate:
      return fmt::format("{:.{}f}", number, number < 10 ? 2 : number < 100 ? 1 : 0);
    default:
      return DumpJson(value, -1);
  }
}

void AppendTable(Document& document, Table table) {
  if (!table.rows.empty()) document.emplace_back(std::move(table));
}

}  // namespace stepscope::render
