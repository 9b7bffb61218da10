#include "knowledge/llm/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "base/core/error.h"
#include "knowledge/llm/gguf_tables.h"

namespace stepscope::llm {
namespace {

class GgufReader {
 public:
  GgufReader(std::istream& file, const std::string& path) : file_(file), path_(path) {}

  GgufHeader Read() {
    if (Unsigned(4) != kMagic) Fail("is not a GGUF file. Pass the model's .gguf file or its config.json");
    if (const std::uint64_t version = Unsigned(4); version != 2 && version != 3)
      Fail("is not a little-endian GGUF file of version 2 or 3. Pass the model's config.json");
    const std::uint64_t tensors = Count(kMaxTensors), keys = Count(kMaxKeys);
    for (std::uint64_t i = 0; i < keys; ++i) ReadKey();
    for (std::uint64_t i = 0; i < tensors; ++i) ReadTensor();
    return std::move(header_);
  }

 private:
  static constexpr std::uint64_t kMagic = 0x46554747;
  // Most of a header is the tokenizer, which takes about 15 MB for the largest vocabularies.
  static constexpr std::uint64_t kMaxBytes = 256'000'000, kMaxKeys = 65536;
  enum ValueType : std::uint8_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };
  static constexpr std::array<std::size_t, kF64 + 1> kWidths = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

  [[noreturn]] void Fail(std::string_view problem) const { throw InputError(fmt::format("{} {}.", path_, problem)); }
  [[noreturn]] void FailAsDamaged() const { Fail("has a damaged GGUF header, or one over 256 MB. Download it again"); }

  // Skips the bytes if `target` is null.
  void Take(char* target, std::uint64_t size) {
    if (size > kMaxBytes - taken_) FailAsDamaged();
    taken_ += size;
    const auto wanted = static_cast<std::streamsize>(size);
    if (size > 0 && (target == nullptr ? file_.ignore(wanted) : file_.read(target, wanted)).gcount() != wanted)
      Fail("ends within its header. Download it again");
  }

  std::uint64_t Unsigned(std::size_t width) {
    std::array<char, 8> bytes{};
    Take(bytes.data(), width);
    std::uint64_t value = 0;
    for (std::size_t i = width; i-- > 0;) value = value << 8 | static_cast<unsigned char>(bytes[i]);
    return value;
  }

  std::uint64_t Count(std::uint64_t most, std::size_t width = 8) {
    const std::uint64_t count = Unsigned(width);
    if (count > most) FailAsDamaged();
    return count;
  }

  std::string Name() {
    std::string name(Count(kMaxTensorName), '\0');
    Take(name.data(), name.size());
    return name;
  }

  double Number(std::uint64_t type) {
    const std::uint64_t bits = Unsigned(kWidths[type]);
    if (type == kF32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (type == kF64) return std::bit_cast<double>(bits);
    const std::size_t unused = 64 - 8 * kWidths[type];
    const bool is_signed = type == kI8 || type == kI16 || type == kI32 || type == kI64;
    return is_signed ? static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused)
                     : static_cast<double>(bits);
  }

  // llama.cpp does not read lists of lists either.
  void SkipList() {
    const std::uint64_t type = Count(kF64, 4), count = Count(kMaxBytes);
    if (type == kArray) FailAsDamaged();
    if (type != kString) return Take(nullptr, count * kWidths[type]);
    for (std::uint64_t i = 0; i < count; ++i) Take(nullptr, Unsigned(8));
  }

  void ReadKey() {
    const std::string key = Name();
    const std::uint64_t type = Count(kF64, 4);
    if (type == kArray) {
      SkipList();
      header_.numbers[key] = std::nullopt;
    } else if (type != kString) {
      header_.numbers[key] = Number(type);
    } else if (key == "general.architecture") {
      header_.architecture = Name();
    } else {
      Take(nullptr, Unsigned(8));
    }
  }

  void ReadTensor() {
    Tensor tensor{.name = Name()};
    tensor.shape.resize(Count(kMaxDimensions, 4));
    for (std::size_t i = tensor.shape.size(); i-- > 0;) tensor.shape[i] = static_cast<double>(Unsigned(8));
    const auto id = static_cast<int>(Count(INT32_MAX, 4));
    Unsigned(8);  // The offset of its data.
    const std::vector<GgufType>& types = GgufTables::Get().types;
    if (const auto type = std::ranges::find(types, id, &GgufType::id); type != types.end()) {
      tensor.type = type->name;
      tensor.bytes = tensor.elements() / type->block * type->bytes;
    } else {
      header_.unknown_type = std::to_string(id);
    }
    if (!tensor.is_within_limits()) FailAsDamaged();
    header_.tensors.push_back(std::move(tensor));
  }

  std::istream& file_;
  const std::string& path_;
  std::uint64_t taken_ = 0;
  GgufHeader header_;
};

}  // namespace

GgufHeader ReadGguf(std::istream& file, const std::string& path) { return GgufReader(file, path).Read(); }

std::optional<double> BytesOfGgufType(std::string_view name) {
  for (const GgufType& type : GgufTables::Get().types) {
    if (type.name == name && type.block > 1) return type.bytes / type.block;
  }
  return std::nullopt;
}

}  // namespace stepscope::llm
