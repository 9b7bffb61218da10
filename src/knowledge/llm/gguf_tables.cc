#include "knowledge/llm/gguf_tables.h"

#include "base/core/resources.h"
#include "base/core/toml_reader.h"

namespace stepscope::llm {

static void ReadTable(const TableReader& table, GgufType& type) {
  table.Read(
      {{"id", type.id}, {"name", type.name}, {"block", type.block}, {"bytes", type.bytes}, {"files", type.files}});
}

static void ReadTable(const TableReader& table, GgufArchitecture& architecture) {
  table.Read({{"type", architecture.type}, {"full_every", architecture.full_every}});
}

const GgufTables& GgufTables::Get() {
  static const GgufTables tables = [] {
    GgufTables read;
    TableReader::Parse({"gguf.toml", ResourceContent("gguf.toml")}, [&](const TableReader& table) {
      table.Read({{"type", read.types}, {"keys", read.keys}, {"architectures", read.architectures}});
    });
    return read;
  }();
  return tables;
}

}  // namespace stepscope::llm
