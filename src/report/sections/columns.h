#pragma once

#include "base/render/columns.h"
#include "knowledge/llm/role.h"

// Every report in this folder declares tables, so the names for doing so are used without their namespace.
namespace stepscope::sections {

using render::AppendTable, render::CellKind, render::CellOf, render::CellText, render::Columns, render::JsonFor;
using enum render::CellKind;
using enum render::ColumnFlags;

// Returns null for a kernel that has no role.
inline Json RoleCell(llm::Role role) { return role == llm::Role::kNone ? Json() : Json(EnumName(role)); }

inline void AppendParagraph(render::Document& document, std::string text) {
  document.emplace_back(render::Paragraph{std::move(text)});
}

}  // namespace stepscope::sections
