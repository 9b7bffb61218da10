#include <fmt/core.h>

#include <random>
#include <set>

#include "serving/accuracy/problems.h"
#include "serving/load/random_prompts.h"

namespace stepscope::accuracy {
namespace {

// A problem is built from three random numbers a, b and c. `solve` derives from them the intermediate results x and y,
// and the answer.
struct Solution {
  int answer = 0, x = 0, y = 0;
};

struct ProblemKind {
  const char* question;
  const char* working;
  Solution (*solve)(int a, int b, int c);
};

constexpr ProblemKind kProblemKinds[] = {
    {"A bakery bakes {a} trays with {b} rolls on each. It sells {c} rolls. How many rolls are left?",
     "It bakes {a} * {b} = {x} rolls.\nAfter selling, {x} - {c} = {answer} are left.",
     [](int a, int b, int c) {
       return Solution{a * b - c, a * b};
     }},
    {"A family buys {a} tickets for ${b} each and pays ${c} for parking. How many dollars do they spend in all?",
     "The tickets cost {a} * {b} = {x} dollars.\nWith parking that is {x} + {c} = {answer} dollars.",
     [](int a, int b, int c) {
       return Solution{a * b + c, a * b};
     }},
    {"A library receives {y} books. It lends out {c} of them and puts the rest in equal numbers on {a} shelves. How "
     "many books are on each shelf?",
     "It keeps {y} - {c} = {x} books.\nEach shelf holds {x} / {a} = {answer} books.",
     [](int a, int b, int c) {
       return Solution{b, a * b, a * b + c};
     }},
    {"A cyclist rides {b} km on Monday. On Tuesday she rides {c} km more than on Monday. How many km does she ride on "
     "the two days together?",
     "On Tuesday she rides {b} + {c} = {x} km.\nTogether that is {b} + {x} = {answer} km.",
     [](int, int b, int c) {
       return Solution{2 * b + c, b + c};
     }},
    {"A tank can hold {y} liters and has {b} liters in it. A hose adds {a} liters every minute. How many minutes does "
     "it take to fill the tank?",
     "The tank needs {y} - {b} = {x} liters.\nThat takes {x} / {a} = {answer} minutes.",
     [](int a, int b, int c) {
       return Solution{c, a * c, a * c + b};
     }},
    {"A farm has {b} hens and {c} goats. A hen has 2 legs and a goat has 4. How many legs do the animals have in all?",
     "The hens have {b} * 2 = {x} legs.\nThe goats have {c} * 4 = {y} legs.\n"
     "In all there are {x} + {y} = {answer} legs.",
     [](int, int b, int c) {
       return Solution{2 * b + 4 * c, 2 * b, 4 * c};
     }},
    {"A student wants a desk that costs ${y}. He saves ${c} a week for {a} weeks. How many more dollars does he need?",
     "He saves {c} * {a} = {x} dollars.\nHe still needs {y} - {x} = {answer} dollars.",
     [](int a, int b, int c) {
       return Solution{b, a * c, a * c + b};
     }},
};

Problem DrawProblem(const ProblemKind& kind, std::mt19937& random) {
  const int a = load::DrawBetween(random, 3, 12), b = load::DrawBetween(random, 11, 60),
            c = load::DrawBetween(random, 2, 20);
  const Solution solution = kind.solve(a, b, c);
  const auto fill = [&](const std::string& text) {
    return fmt::format(fmt::runtime(text), fmt::arg("a", a), fmt::arg("b", b), fmt::arg("c", c),
                       fmt::arg("x", solution.x), fmt::arg("y", solution.y), fmt::arg("answer", solution.answer));
  };
  return {fill(kind.question), fill(std::string(kind.working) + "\n#### {answer}"),
          static_cast<double>(solution.answer)};
}

}  // namespace

std::vector<Problem> GenerateProblems(int count) {
  // The kinds that use only two numbers have 950 variants each, so a much larger count would never be reached.
  count = std::min(count, 5000);
  std::mt19937 random(1);
  std::set<std::string> asked;
  std::vector<Problem> problems;
  while (std::ssize(problems) < count) {
    Problem problem = DrawProblem(kProblemKinds[problems.size() % std::size(kProblemKinds)], random);
    if (asked.insert(problem.question).second) problems.push_back(std::move(problem));
  }
  return problems;
}

}  // namespace stepscope::accuracy
