#pragma once

#include <cstdint>
#include <string_view>

#include "trace/kineto/batch.h"
#include "trace/kineto/scanner.h"

namespace stepscope::kineto {

// Reads the events that no layout fits, mending what it can and stepping over the rest.
class TolerantParser {
 public:
  // `last`: no more text follows.
  TolerantParser(std::string_view text, bool last, Batch& batch);

  // Moves `at` past one event, or past damage to the next sound place. False, with nothing changed, where the text
  // ends first. Throws LimitExceeded.
  bool Advance(std::size_t& at);

 private:
  struct Reading {
    RawEvent event;
    RawArguments arguments;
    bool repaired = false;
    std::size_t end = 0;
  };

  Scan Read(std::size_t at, Reading& reading);
  bool SkipDamage(std::size_t& at);

  std::string_view text_;
  bool last_;
  Batch& batch_;
  // Bytes that failed readings may still cover. Each starts afresh, so without a bound the time could be quadratic.
  std::int64_t allowance_;
};

}  // namespace stepscope::kineto
