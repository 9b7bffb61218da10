#include <fmt/core.h>

#include <random>
#include <set>

#include "serving/accuracy/problems.h"
#include "serving/load/random_prompts.h"

namespace stepscope::accuracy {
namespace {

// The three numbers that a problem is built from, in the ranges 3 to 12, 11 to 60 and 2 to 20.
struct Draw {
  int a, b, c;
};

Problem MakeProblem(std::string question, const std::string& working, int answer) {
  return {std::move(question), fmt::format("{}\n#### {}", working, answer), static_cast<double>(answer)};
}

Problem Trays(Draw n) {
  const int baked = n.a * n.b;
  return MakeProblem(
      fmt::format("A bakery bakes {} trays with {} rolls on each. It sells {} rolls. How many rolls are left?", n.a,
                  n.b, n.c),
      fmt::format("It bakes {} * {} = {} rolls.\nAfter selling, {} - {} = {} are left.", n.a, n.b, baked, baked, n.c,
                  baked - n.c),
      baked - n.c);
}

Problem Tickets(Draw n) {
  const int tickets = n.a * n.b;
  return MakeProblem(
      fmt::format(
          "A family buys {} tickets for ${} each and pays ${} for parking. How many dollars do they spend in all?", n.a,
          n.b, n.c),
      fmt::format("The tickets cost {} * {} = {} dollars.\nWith parking that is {} + {} = {} dollars.", n.a, n.b,
                  tickets, tickets, n.c, tickets + n.c),
      tickets + n.c);
}

Problem Shelves(Draw n) {
  const int shelved = n.a * n.b;
  return MakeProblem(
      fmt::format("A library receives {} books. It lends out {} of them and puts the rest in equal numbers "
                  "on {} shelves. How many books are on each shelf?",
                  shelved + n.c, n.c, n.a),
      fmt::format("It keeps {} - {} = {} books.\nEach shelf holds {} / {} = {} books.", shelved + n.c, n.c, shelved,
                  shelved, n.a, n.b),
      n.b);
}

Problem Cycling(Draw n) {
  const int second = n.b + n.c;
  return MakeProblem(
      fmt::format("A cyclist rides {} km on Monday. On Tuesday she rides {} km more than on Monday. How many "
                  "km does she ride on the two days together?",
                  n.b, n.c),
      fmt::format("On Tuesday she rides {} + {} = {} km.\nTogether that is {} + {} = {} km.", n.b, n.c, second, n.b,
                  second, n.b + second),
      n.b + second);
}

Problem Tank(Draw n) {
  const int missing = n.a * n.c;
  return MakeProblem(
      fmt::format("A tank can hold {} liters and has {} liters in it. A hose adds {} liters every minute. "
                  "How many minutes does it take to fill the tank?",
                  missing + n.b, n.b, n.a),
      fmt::format("The tank needs {} - {} = {} liters.\nThat takes {} / {} = {} minutes.", missing + n.b, n.b, missing,
                  missing, n.a, n.c),
      n.c);
}

Problem Farm(Draw n) {
  const int legs = 2 * n.b + 4 * n.c;
  return MakeProblem(
      fmt::format("A farm has {} hens and {} goats. A hen has 2 legs and a goat has 4. How many legs do the animals "
                  "have in all?",
                  n.b, n.c),
      fmt::format(
          "The hens have {} * 2 = {} legs.\nThe goats have {} * 4 = {} legs.\nIn all there are {} + {} = {} legs.", n.b,
          2 * n.b, n.c, 4 * n.c, 2 * n.b, 4 * n.c, legs),
      legs);
}

Problem Savings(Draw n) {
  const int saved = n.a * n.c;
  return MakeProblem(
      fmt::format("A student wants a desk that costs ${}. He saves ${} a week for {} weeks. How many more "
                  "dollars does he need?",
                  saved + n.b, n.c, n.a),
      fmt::format("He saves {} * {} = {} dollars.\nHe still needs {} - {} = {} dollars.", n.c, n.a, saved, saved + n.b,
                  saved, n.b),
      n.b);
}

}  // namespace

std::vector<Problem> GenerateProblems(int count) {
  constexpr Problem (*kKinds[])(Draw) = {Trays, Tickets, Shelves, Cycling, Tank, Farm, Savings};
  // The kinds that use only two numbers have 950 variants each, so a much larger count would never be reached.
  count = std::min(count, 5000);
  std::mt19937 random(1);
  std::set<std::string> asked;
  std::vector<Problem> problems;
  while (std::ssize(problems) < count) {
    const Draw draw{load::DrawBetween(random, 3, 12), load::DrawBetween(random, 11, 60),
                    load::DrawBetween(random, 2, 20)};
    Problem problem = kKinds[problems.size() % std::size(kKinds)](draw);
    if (asked.insert(problem.question).second) problems.push_back(std::move(problem));
  }
  return problems;
}

}  // namespace stepscope::accuracy
