#include "ops/einsum_equation.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// A symbol is a letter's place in this list, or a later number for an axis of `...`. Those axes are
// aligned at the last, as in broadcasting.
constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr int letter_count = alphabet.size();
constexpr int symbol_count = letter_count + max_rank;
using Symbols = std::vector<int>;

std::string describe_symbol(int symbol) {
  if (symbol < letter_count) return std::string("subscript '") + alphabet[symbol] + '\'';
  return "axis " + std::to_string(symbol - symbol_count) + " of '...'";
}

// What is written for one operand, or for the result.
struct Subscripts {
  Symbols letters;
  std::optional<std::ptrdiff_t> ellipsis;  // How many of the letters come before it.

  Symbols with_ellipsis_of(int rank) const {
    Symbols symbols = letters;
    for (int back = 1; ellipsis && back <= rank; ++back) {
      symbols.insert(symbols.begin() + *ellipsis, symbol_count - back);
    }
    return symbols;
  }
};

struct EquationText {
  std::vector<Subscripts> operands{Subscripts()};
  std::optional<Subscripts> result;

  explicit EquationText(std::string_view text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      Subscripts& current = result ? *result : operands.back();
      const std::string_view rest = text.substr(at);
      if (const std::size_t letter = alphabet.find(rest[0]); letter != std::string_view::npos) {
        current.letters.push_back(static_cast<int>(letter));
      } else if (rest.starts_with("...") && !current.ellipsis) {
        current.ellipsis = std::ssize(current.letters);
        at += 2;
      } else if (rest.starts_with(',') && !result) {
        operands.emplace_back();
      } else if (rest.starts_with("->") && !result) {
        result = Subscripts();
        at += 1;
      } else if (!rest.starts_with(' ')) {
        fail<ShapeError>("einsum", "the subscripts of ",
                         result ? "the result" : "operand " + std::to_string(operands.size() - 1),
                         " must be letters and at most one '...', got \"", rest.substr(0, 8),
                         "\" at position ", at, " of the equation");
      }
    }
  }
};

// What the operands say about each symbol.
class SymbolTable {
 public:
  Symbols add(std::size_t operand, const Subscripts& subscripts, const Shape& shape) {
    const std::ptrdiff_t unnamed = shape.rank() - std::ssize(subscripts.letters);
    if (unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis)) {
      fail<ShapeError>("einsum", "operand ", operand,
                       " must have one subscript for each axis, got ", subscripts.letters.size(),
                       " for shape ", shape);
    }
    ellipsis_rank_ = std::max(ellipsis_rank_, static_cast<int>(unnamed));
    Symbols symbols = subscripts.with_ellipsis_of(static_cast<int>(unnamed));
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int symbol = symbols[axis];
      const std::int64_t size = shape[axis];
      if (shape[std::ranges::find(symbols, symbol) - symbols.begin()] != size) {
        fail<ShapeError>("einsum", describe_symbol(symbol), " repeats in operand ", operand,
                         ", so its sizes there must be equal, got shape ", shape);
      }
      Use& use = uses_[symbol];
      if (use.size != 1 && size != 1 && use.size != size) {
        fail<ShapeError>("einsum", "the sizes of ", describe_symbol(symbol),
                         " must be equal or 1, got ", use.size, " in operand ", use.operand,
                         " and ", size, " in operand ", operand);
      }
      if (use.size == 1) use = {use.count, size, operand};
      ++use.count;
    }
    return symbols;
  }

  Subscripts implicit_result() const {
    Subscripts result{{}, 0};
    for (int letter = 0; letter < letter_count; ++letter) {
      if (uses_[letter].count == 1) result.letters.push_back(letter);
    }
    return result;
  }

  Symbols symbols_of_result(const Subscripts& subscripts) const {
    Symbols symbols = subscripts.with_ellipsis_of(ellipsis_rank_);
    for (auto symbol = symbols.begin(); symbol != symbols.end(); ++symbol) {
      if (uses_[*symbol].count == 0) {
        fail<ShapeError>("einsum", describe_symbol(*symbol),
                         " of the result must be in an operand");
      }
      if (std::find(symbols.begin(), symbol, *symbol) != symbol) {
        fail<ShapeError>("einsum", describe_symbol(*symbol), " must not repeat in the result");
      }
    }
    if (symbols.size() > max_rank) {
      fail<ShapeError>("einsum", "the result must have at most ", max_rank, " axes, got ",
                       symbols.size());
    }
    return symbols;
  }

  std::int64_t size_of(int symbol) const { return uses_[symbol].size; }

 private:
  struct Use {
    std::size_t count = 0;
    std::int64_t size = 1;
    std::size_t operand = 0;  // Where the size comes from.
  };
  std::array<Use, symbol_count> uses_;
  int ellipsis_rank_ = 0;
};

}  // namespace

Equation parse_equation(std::string_view text, std::span<const Tensor> operands) {
  const EquationText written(text);
  if (written.operands.size() != operands.size()) {
    fail<ShapeError>("einsum", "the number of operands must be ", written.operands.size(),
                     ", as in the equation, got ", operands.size());
  }
  Equation equation;
  SymbolTable table;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Symbols symbols = table.add(i, written.operands[i], view_of("einsum", operands[i]).shape);
    equation.operands.emplace_back(symbols.begin(), symbols.end());
  }

  // Symbols become labels in the order in which they are met, those of the result first.
  Symbols met = table.symbols_of_result(written.result ? *written.result : table.implicit_result());
  for (const int symbol : met) equation.result.push_back(table.size_of(symbol));
  checked_numel("einsum", equation.result);
  for (Labels& labels : equation.operands) {
    for (int& symbol : labels) {
      const auto label = static_cast<Label>(std::ranges::find(met, symbol) - met.begin());
      if (label == std::ssize(met)) met.push_back(symbol);
      symbol = label;
    }
  }
  if (constexpr int most = std::numeric_limits<LabelSet>::digits; met.size() > most) {
    fail<ShapeError>("einsum", "the subscripts and the axes of '...' must be at most ", most,
                     " in all, got ", met.size());
  }
  for (const int symbol : met) equation.sizes.push_back(table.size_of(symbol));
  return equation;
}

}  // namespace leangrad::detail
