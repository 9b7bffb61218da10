#include "knowledge/llm/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::llm {
namespace {

// Passes on each scalar with the keys that lead to it. Building a Json of a header would take quadratic time, because
// its objects keep their order.
class ScalarVisitor : public Json::json_sax_t {
 public:
  using Keys = std::vector<std::string>;
  // Parsing fails if this returns false.
  using Visit = std::function<bool(const Keys&, const Json&)>;

  static bool Parse(std::string_view text, Visit visit) {
    ScalarVisitor visitor(std::move(visit));
    return Json::sax_parse(text, &visitor);
  }

  bool null() override { return visit_(keys_, nullptr); }
  bool boolean(bool value) override { return visit_(keys_, value); }
  bool number_integer(number_integer_t value) override { return visit_(keys_, value); }
  bool number_unsigned(number_unsigned_t value) override { return visit_(keys_, value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return visit_(keys_, value); }
  bool string(string_t& value) override { return visit_(keys_, std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return Enter(); }
  bool start_array(std::size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(string_t& name) override {
    keys_.back() = name;
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  explicit ScalarVisitor(Visit visit) : visit_(std::move(visit)) {}

  bool Enter() {
    constexpr std::size_t kMaxDepth = 16;
    keys_.emplace_back();
    return keys_.size() <= kMaxDepth;
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }

  Visit visit_;
  Keys keys_;  // An array's key is empty.
};

std::string ReadHeaderText(std::istream& file, const std::string& path) {
  std::array<char, 8> start{};
  file.read(start.data(), start.size());
  std::uint64_t size = 0;
  for (std::size_t i = start.size(); i-- > 0;) size = size << 8 | static_cast<unsigned char>(start[i]);
  if (file && size > kMaxSafetensorsHeader)
    throw InputError(fmt::format("{} is not a safetensors file, or its header is over 100 MB.", path));
  // The text grows as it is read, so that a false size costs no memory.
  std::string text;
  while (file && text.size() < size) {
    const std::size_t had = text.size(), more = std::min<std::size_t>(size - had, 1 << 16);
    text.resize(had + more);
    file.read(text.data() + had, static_cast<std::streamsize>(more));
  }
  if (!file) throw InputError(fmt::format("{} ends within its header. Download it again.", path));
  return text;
}

// Returns the width that a type's name gives, as in "bf16" or "f8_e4m3".
int BitsOfType(const std::string& type) {
  const std::size_t digits = type.find_first_of("0123456789");
  return digits == std::string::npos ? 8 : LeadingNumber<int>(std::string_view(type).substr(digits)).value_or(0);
}

}  // namespace

std::vector<Tensor> ReadSafetensors(std::istream& file, const std::string& path) {
  std::vector<Tensor> tensors;
  std::vector<std::vector<double>> offsets;
  const auto add = [&](const ScalarVisitor::Keys& keys, const Json& value) {
    if (!keys.empty() && keys[0] == "__metadata__") return true;
    if (keys.size() < 2) return false;
    if (tensors.empty() || tensors.back().name != keys[0]) {
      tensors.push_back({.name = keys[0]});
      offsets.emplace_back();
    }
    if (keys[1] == "dtype" && value.is_string()) tensors.back().type = Lower(value.get<std::string>());
    if (keys[1] != "shape" && keys[1] != "data_offsets") return tensors.size() <= kMaxTensors;
    std::vector<double>& numbers = keys[1] == "shape" ? tensors.back().shape : offsets.back();
    if (!value.is_number_unsigned() || numbers.size() >= kMaxDimensions) return false;
    numbers.push_back(value.get<double>());
    return tensors.size() <= kMaxTensors;
  };
  if (!ScalarVisitor::Parse(ReadHeaderText(file, path), add) || tensors.empty())
    throw InputError(fmt::format("The header of {} is not a list of tensors. Download it again.", path));
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Tensor& tensor = tensors[i];
    tensor.bytes = offsets[i].size() == 2 ? offsets[i][1] - offsets[i][0] : -1;
    if (tensor.type.empty() || !tensor.is_within_limits() ||
        tensor.bytes != tensor.elements() * BitsOfType(tensor.type) / 8) {
      throw InputError(fmt::format("In {}, the size of {} does not fit its shape and type. Download it again.", path,
                                   Shorten(Printable(tensor.name), 100)));
    }
  }
  return tensors;
}

std::set<std::string> ShardsInIndex(std::string_view index, const std::string& path) {
  std::set<std::string> shards;
  const auto add = [&](const ScalarVisitor::Keys& keys, const Json& value) {
    if (keys.size() != 2 || keys[0] != "weight_map") return true;
    if (!value.is_string()) return false;
    const std::string& name = *shards.insert(value.get<std::string>()).first;
    return name.ends_with(".safetensors") && !name.starts_with('/') && !Contains(name, "../") &&
           name.find('\0') == std::string::npos;
  };
  if (!ScalarVisitor::Parse(index, add) || shards.empty())
    throw InputError(fmt::format("{} does not list safetensors files in its own folder. Download it again.", path));
  return shards;
}

}  // namespace stepscope::llm
