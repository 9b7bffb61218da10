#pragma once

#include <string>

#include "analysis/diff/diff.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// `paths` are the two arguments as the user gave them.
Json ToJson(const diff::Result& result, const diff::Both<std::string>& paths, JsonFor reader = JsonFor::kUsers);
render::Document ToDocument(const diff::Result& result, const diff::Both<std::string>& paths);

// Returns one or two sentences on how the stage's steps changed.
std::string Headline(const diff::StageChange& stage);

}  // namespace stepscope::sections
