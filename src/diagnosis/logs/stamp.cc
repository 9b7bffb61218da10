#include "diagnosis/logs/stamp.h"

#include <algorithm>
#include <chrono>

#include "base/core/numbers.h"

namespace stepscope::logs {
namespace {

constexpr int kFirstYear = 1971, kLastYear = 2100;
constexpr Nanos kOneMinute = 60 * kSecond;

// In `form`, 0 stands for any digit, and _ for a digit or a space.
bool HasFormAt(std::string_view line, std::size_t at, std::string_view form) {
  if (at > line.size() || line.size() - at < form.size()) return false;
  return std::ranges::equal(form, line.substr(at, form.size()), [](char wanted, char found) {
    const bool is_digit = found >= '0' && found <= '9';
    return wanted == '0' ? is_digit : wanted == '_' ? is_digit || found == ' ' : wanted == found;
  });
}

// A space counts as 0.
std::int64_t DigitsAt(std::string_view line, std::size_t at, std::size_t count) {
  std::int64_t number = 0;
  for (std::size_t i = at; i < at + count; ++i) number = number * 10 + (line[i] & 0xf);
  return number;
}

Nanos MidnightOf(const Stamp& date) {
  using namespace std::chrono;
  return nanoseconds(sys_days(year(date.year) / date.month / date.day).time_since_epoch()).count();
}

}  // namespace

StampLayout StampLayout::Find(std::string_view line, std::size_t from, std::size_t to) {
  for (std::size_t at = from; at < std::min({to, line.size(), std::size_t{kAbsent / 2}}); ++at) {
    if (line[at] != ':' && line[at] != '.') continue;
    StampLayout layout;
    if (HasFormAt(line, at - 2, "00:00:00") && layout.FindDateBefore(line, at - 2)) {
      layout.FindFractionAndZone(line);
      return layout;
    }
    if (!HasFormAt(line, at - 1, "0.00.000.000 ")) continue;
    while (layout.minute_digits_ < 7 && HasFormAt(line, at - 1 - layout.minute_digits_, "0")) ++layout.minute_digits_;
    layout.clock_ = Clock::kElapsed;
    layout.time_ = at;
    return layout;
  }
  return {};
}

bool StampLayout::FindDateBefore(std::string_view line, std::size_t time) {
  constexpr std::string_view kMonths = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
  const auto follows = [&](std::string_view form) { return HasFormAt(line, time - form.size(), form); };
  time_ = time;
  day_ = time - 3;
  month_ = time - 6;
  if (follows("0000-00-00 ") || follows("0000-00-00T") || follows("0000/00/00 ")) {
    year_ = time - 11;
  } else if (follows("00/00/0000-")) {
    year_ = time - 5;
    day_ = time - 8;
    month_ = time - 11;
  } else if (!follows("00-00 ")) {
    const std::size_t name = time >= 7 && follows(" _0 ") ? kMonths.find(line.substr(time - 7, 4)) : kMonths.npos;
    if (name == kMonths.npos) return false;
    named_month_ = name / 4 + 1;
  }
  clock_ = year_ == kAbsent ? Clock::kNoYear : Clock::kLocal;
  return true;
}

void StampLayout::FindFractionAndZone(std::string_view line) {
  std::size_t end = time_ + 8;
  if (HasFormAt(line, end, ".0") || HasFormAt(line, end, ",0")) {
    for (++end; fraction_digits_ < 9 && HasFormAt(line, end, "0"); ++end) ++fraction_digits_;
  }
  if (year_ == kAbsent) return;
  if (HasFormAt(line, end, "Z")) clock_ = Clock::kAbsolute;
  if (!HasFormAt(line, end, "+00") && !HasFormAt(line, end, "-00")) return;
  clock_ = Clock::kAbsolute;
  zone_ = end;
  if (HasFormAt(line, end + 3, "00")) zone_minutes_ = end + 3;
  if (HasFormAt(line, end + 3, ":00")) zone_minutes_ = end + 4;
}

Stamp StampLayout::ReadDigits(std::string_view line) const {
  const auto two = [text = line.data()](std::size_t at) { return (text[at] & 0xf) * 10 + (text[at + 1] & 0xf); };
  Stamp stamp{.clock = clock_, .has_fraction = clock_ == Clock::kElapsed || fraction_digits_ > 0};
  if (clock_ == Clock::kElapsed) {
    stamp.since_midnight = DigitsAt(line, time_ - minute_digits_, minute_digits_) * kOneMinute +
                           two(time_ + 1) * kSecond + DigitsAt(line, time_ + 4, 3) * kMillisecond +
                           DigitsAt(line, time_ + 8, 3) * kMicrosecond;
    return stamp;
  }
  if (year_ != kAbsent) stamp.year = static_cast<std::int16_t>(two(year_) * 100 + two(year_ + 2));
  stamp.month = named_month_ != 0 ? named_month_ : two(month_);
  stamp.day = two(day_);
  const bool has_bad_year = year_ != kAbsent && (stamp.year < kFirstYear || stamp.year > kLastYear);
  if (has_bad_year || stamp.month < 1 || stamp.month > 12 || stamp.day < 1 || stamp.day > 31) return {};
  if (fraction_digits_ > 0) {
    stamp.since_midnight = DigitsAt(line, time_ + 9, fraction_digits_);
    for (int digits = fraction_digits_; digits < 9; ++digits) stamp.since_midnight *= 10;
  }
  stamp.since_midnight += (two(time_) * 60 + two(time_ + 3)) * kOneMinute + two(time_ + 6) * kSecond;
  if (zone_ != kAbsent) {
    const Nanos offset = (two(zone_ + 1) * 60 + (zone_minutes_ == kAbsent ? 0 : two(zone_minutes_))) * kOneMinute;
    stamp.since_midnight += line[zone_] == '-' ? offset : -offset;
  }
  return stamp;
}

Stamp ParseStamp(std::string_view text) {
  const std::optional<std::int64_t> number = ParseNumber<std::int64_t>(text);
  if (!number) return StampLayout::Find(text, 0, text.size()).Read(text);
  constexpr std::int64_t kEarliest = 1'000'000'000, kLatest = 4'000'000'000;  // In seconds.
  for (const Nanos unit : {kSecond, kMillisecond, kMicrosecond}) {
    if (const std::int64_t seconds = *number / (kSecond / unit); seconds < kEarliest || seconds > kLatest) continue;
    Stamp stamp{.year = kFirstYear, .month = 1, .day = 1, .clock = Clock::kAbsolute, .has_fraction = unit < kSecond};
    stamp.since_midnight = *number * unit - MidnightOf(stamp);
    return stamp;
  }
  return {};
}

Calendar::Calendar(const Stamp& first_dated) : date_(first_dated) {
  constexpr std::int16_t kMadeUpYear = 2001;
  if (date_.year == 0) date_ = {.year = kMadeUpYear};
  date_.day = 0;
}

Nanos Calendar::TimeOf(const Stamp& stamp) {
  if (stamp.month == 0) return stamp.since_midnight;
  if (stamp.day != date_.day || stamp.month != date_.month || (stamp.year != 0 && stamp.year != date_.year)) {
    const int months = date_.month == 0 ? 0 : stamp.month - date_.month;
    const int year = stamp.year != 0 ? stamp.year : date_.year + (months < -6 ? 1 : months > 6 ? -1 : 0);
    date_ = stamp;
    date_.year = static_cast<std::int16_t>(std::clamp(year, kFirstYear, kLastYear));
    midnight_ = MidnightOf(date_);
  }
  return midnight_ + stamp.since_midnight;
}

}  // namespace stepscope::logs
