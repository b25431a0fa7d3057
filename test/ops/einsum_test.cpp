#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "ops/table.hpp"

namespace {

// An equation with one letter for each axis, and operands to fit it.
struct EinsumCase {
  std::vector<std::string> subscripts;
  std::string result;
  Tensors operands;

  std::string equation() const {
    std::string text;
    for (const std::string& letters : subscripts) text += letters + ',';
    text.pop_back();
    return text + "->" + result;
  }

  // The definition: one term for each value of all the letters.
  Tensor by_loops() const {
    std::map<char, std::int64_t> sizes;
    std::vector<std::vector<double>> elements;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      elements.push_back(operands[i].to_vector());
      for (int axis = 0; axis < operands[i].dim(); ++axis) {
        std::int64_t& size = sizes.try_emplace(subscripts[i][axis], 1).first->second;
        if (size == 1) size = operands[i].size(axis);
      }
    }
    Shape shape;
    std::int64_t terms = 1;
    for (const char letter : result) shape.push_back(sizes[letter]);
    for (const auto& [letter, size] : sizes) terms *= size;

    std::vector<double> sums = lg::zeros(shape).to_vector();
    std::array<std::int64_t, 128> index = {};
    const auto position = [&](const std::string& letters, const Shape& of) {
      std::int64_t at = 0;
      for (int axis = 0; axis < of.rank(); ++axis) {
        at = at * of[axis] + index[static_cast<unsigned char>(letters[axis])] % of[axis];
      }
      return at;
    };
    for (std::int64_t term = 0; term < terms; ++term) {
      std::int64_t rest = term;
      for (const auto& [letter, size] : sizes) {
        index[static_cast<unsigned char>(letter)] = std::exchange(rest, rest / size) % size;
      }
      double product = 1;
      for (std::size_t i = 0; i < operands.size(); ++i) {
        product *= elements[i][position(subscripts[i], operands[i].shape())];
      }
      sums[position(result, shape)] += product;
    }
    return lg::tensor(sums, shape);
  }
};

struct EinsumFixture : Fixture {
  int pick(int count) { return (lg::rand(rng, {}) * count).item<int>(); }

  Tensors normals(const std::vector<Shape>& shapes) {
    Tensors drawn;
    for (const Shape& shape : shapes) drawn.push_back(lg::randn(rng, shape));
    return drawn;
  }

  // Small integers, whose sums of products are exact, in a random dtype and layout.
  Tensor random_operand(const Shape& shape) {
    Shape distinct = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (pick(8) == 0) distinct[axis] = 1;
    }
    const int axis = pick(std::max(shape.rank(), 1));
    const bool transposes = shape.rank() > 1 && pick(2) == 0;
    if (transposes) std::swap(distinct[axis], distinct[-1]);
    Tensor x =
        (lg::floor(2 * lg::rand(rng, distinct)) * 3 - 1).to(pick(2) == 0 ? lg::i64 : lg::f64);
    if (transposes) x = lg::transpose(x, axis, -1);
    if (shape.rank() > 0 && pick(6) == 0) x = lg::flip(x, axis);
    return lg::expand(x, shape);
  }

  EinsumCase random_case(int count) {
    const std::string letters = "aBcDe";
    std::array<int, 5> sizes;
    for (int& size : sizes) size = pick(40) == 0 ? 0 : 1 + pick(4);
    if (pick(4) == 0) sizes[pick(5)] = 12;  // Long enough for a matrix axis by itself.
    EinsumCase drawn;
    std::string used;
    for (int i = 0; i < count; ++i) {
      const int broadcast_letter = pick(12);
      std::string& own = drawn.subscripts.emplace_back();
      Shape shape;
      for (int rank = pick(5); rank > 0; --rank) {
        const int letter = pick(5);
        if (sizes[letter] > 4 && own.find(letters[letter]) != std::string::npos) continue;
        own += letters[letter];
        shape.push_back(letter == broadcast_letter ? 1 : sizes[letter]);
      }
      drawn.operands.push_back(random_operand(shape));
      used += own;
    }
    for (const char letter : letters) {
      if (used.find(letter) == std::string::npos || pick(2) == 0) continue;
      drawn.result.insert(pick(static_cast<int>(drawn.result.size()) + 1), 1, letter);
    }
    return drawn;
  }

  // The result is linear in each operand, so <gradient, v> = <dy, the result with v in its place>.
  void check_gradient(EinsumCase drawn) {
    const int i = pick(static_cast<int>(drawn.operands.size()));
    const Tensor at = drawn.operands[i].to(lg::f64);
    drawn.operands[i] = lg::round(4 * lg::randn(rng, at.shape()));
    const Tensor along = drawn.by_loops();
    const Tensor dy = random_operand(along.shape());
    const auto gradient = lg::grad([&](const Tensor& x) {
      Tensors operands = drawn.operands;
      operands[i] = x;
      return lg::sum(dy * lg::einsum(drawn.equation(), operands));
    });
    CHECK_AGREES(lg::sum(gradient(at) * drawn.operands[i]), lg::sum(dy * along), 0);
    CHECK_AGREES(lg::compile(gradient)(at), gradient(at), 0);
  }
};

std::size_t peak_of_einsum(const std::string& equation, const Tensors& operands) {
  return peak_bytes_of([&] { lg::einsum(equation, operands); });
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_einsum, EinsumFixture)

BOOST_AUTO_TEST_CASE(values_by_hand) {
  const Tensor m = lg::tensor({{1.0, 2.0}, {3.0, 4.0}});
  const Tensor v = lg::tensor({1.0, -1.0});
  CHECK_VALUES(lg::einsum("ij,jk->ik", m, m), {7, 10, 15, 22});
  CHECK_VALUES(lg::einsum(" k j , j i ", {m, m}), {7, 15, 10, 22});
  CHECK_VALUES(lg::einsum("aZ", {m}), {1, 3, 2, 4});
  CHECK_VALUES(lg::einsum("ii", m), {5});
  CHECK_VALUES(lg::einsum("ii->i", m), {1, 4});
  CHECK_VALUES(lg::einsum("i,ij,j", v, m, v), {0});
  CHECK_VALUES(lg::einsum(",i->...i", lg::scalar(3.0), v), {3, -3});
  CHECK_VALUES(lg::einsum("", lg::scalar(3.0)), {3});
  CHECK_VALUES(lg::einsum("i,j->j", lg::zeros(0), lg::tensor({inf, not_a_number})), {0, 0});
}

BOOST_AUTO_TEST_CASE(an_ellipsis_stands_for_axes_that_broadcast) {
  const auto check = [&](const char* equation, const std::vector<std::string>& subscripts,
                         const char* result, const std::vector<Shape>& shapes) {
    const EinsumCase spelt_out{subscripts, result, normals(shapes)};
    CHECK_AGREES(lg::einsum(equation, spelt_out.operands), spelt_out.by_loops());
  };
  check("...ij,...jk", {"abij", "bjk"}, "abik", {{2, 1, 2, 3}, {4, 3, 2}});
  check("i...j,j...->i...", {"iabj", "jb"}, "iab", {{2, 3, 4, 2}, {2, 4}});
  check("i...i", {"iai"}, "a", {{3, 2, 3}});
  check("...i,...i->i", {"abi", "i"}, "i", {{2, 3, 4}, 4});
  check("b...a", {"bxa"}, "xab", {{2, 3, 4}});
}

BOOST_AUTO_TEST_CASE(random_equations_agree_with_loops) {
  for (int trial = 0; trial < 300; ++trial) {
    const EinsumCase drawn = random_case(trial % 10 == 0 ? 9 + pick(12) : 1 + pick(4));
    BOOST_TEST_CONTEXT(drawn.equation()) {
      CHECK_AGREES(lg::einsum(drawn.equation(), drawn.operands), drawn.by_loops(), 0);
    }
  }
}

// Sizes and letters are chosen so that most of these are matrix products, with several letters to
// a side, which may or may not lie together in memory.
BOOST_AUTO_TEST_CASE(random_matrix_products_agree_with_loops) {
  for (int trial = 0; trial < 40; ++trial) {
    EinsumCase drawn{{"", ""}, "", {}};
    std::array<Shape, 2> shapes;
    const int long_letter = pick(6);
    for (int letter = 0; letter < 6; ++letter) {
      // A letter is absent from one operand, or else summed, or else a batch axis.
      const int role = letter < 3 ? letter : pick(4);
      const int size = letter == long_letter ? 9 : 2 + pick(2);
      const auto name = static_cast<char>('a' + letter);
      for (const int i : {0, 1}) {
        if (role == i) continue;
        const int axis = pick(shapes[i].rank() + 1);
        drawn.subscripts[i].insert(axis, 1, name);
        shapes[i].insert(axis, size);
      }
      if (role != 2) drawn.result.insert(pick(static_cast<int>(drawn.result.size()) + 1), 1, name);
    }
    for (const Shape& shape : shapes) drawn.operands.push_back(random_operand(shape));
    BOOST_TEST_CONTEXT(drawn.equation()) {
      CHECK_AGREES(lg::einsum(drawn.equation(), drawn.operands), drawn.by_loops(), 0);
      check_gradient(drawn);
    }
  }
}

BOOST_AUTO_TEST_CASE(random_gradients_agree_with_loops) {
  for (int trial = 0; trial < 50; ++trial) {
    const EinsumCase drawn = random_case(1 + pick(4));
    BOOST_TEST_CONTEXT(drawn.equation()) { check_gradient(drawn); }
  }
}

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"matrix product", OF_X(lg::einsum("ji,jk->ki", x[0], x[1])), 128, {{}, {}}},
      {"row dots", OF_X(lg::einsum("ij,ij->i", x[0], x[1])), 128, {{}, {}}},
      {"three factors", OF_X(lg::einsum("ij,ij,ij->", x[0], x[1], x[0])), 128, {{}, {}}},
      {"sums first", OF_X(lg::einsum("ij,ik->i", x[0], x[1])), 0.3, {{}, {}}},
      {"transpose", OF_X(lg::einsum("ij->ji", x[0])), 0},
  });
}

BOOST_AUTO_TEST_CASE(it_saves_its_operands_and_intermediates_and_no_copy) {
  const auto check = [&](const char* equation, const std::vector<Shape>& shapes,
                         std::size_t saved_elements) {
    BOOST_TEST_CONTEXT(equation) {
      LEANGRAD_CHECK_RULE([=](const Tensors& x) { return Tensors{lg::einsum(equation, x)}; },
                          normals(shapes), RuleOptions{.max_saved_bytes = 8 * saved_elements});
    }
  };
  check("bqhd,bkhd->bhqk", {{2, 3, 2, 4}, {2, 4, 2, 4}}, 48 + 64);
  check("ij,jk,k->i", {{4, 3}, {3, 4}, 4}, 12 + 12 + 4 + 3);
  check("aib,bja->ij", {{2, 3, 9}, {9, 4, 2}}, 54 + 72);
  check("iij,j->i", {{3, 3, 2}, 2}, 18 + 2);
  check("i,j->ji", {9, 8}, 9 + 8);
  check("ii", {{3, 3}}, 0);
  check("ij,j->i", {{3, 0}, 1}, 0);
}

BOOST_AUTO_TEST_CASE(dtypes_are_promoted) {
  const Tensor big = lg::tensor(std::vector<std::int64_t>{3'000'000'001, 1, 0, 1}, {2, 2});
  BOOST_CHECK_EQUAL(lg::einsum("ij,jk", big, big)[0][0].item<std::int64_t>(),
                    9'000'000'006'000'000'001);
  CHECK_VALUES(lg::einsum("i,i,i,j->", big[0], big[0], big[0], lg::ones(1)), {2.7000000027e28});
  CHECK_VALUES(lg::einsum("ij,jk->", lg::full({4, 4}, 3, {.dtype = lg::i64}), lg::eye(4) > 0),
               {48});
  const Tensor flags = big > 0;
  CHECK_VALUES(lg::einsum("ij,jk", flags, flags), {1, 2, 0, 1});
  BOOST_CHECK_EQUAL(lg::einsum("ij,ij->ij", flags, flags).dtype(), lg::i64);
  BOOST_CHECK_EQUAL(lg::einsum("ji", flags).dtype(), lg::boolean);
  BOOST_CHECK_EQUAL(lg::einsum("ij,jk", big.to(lg::f32), big).dtype(), lg::f32);
  BOOST_CHECK_EQUAL(lg::einsum("ij,k", big.to(lg::f32), lg::zeros(0)).dtype(), lg::f64);
}

BOOST_AUTO_TEST_CASE(the_order_keeps_intermediates_small, CPU_ONLY) {
  const Tensor tall = lg::randn(rng, {300, 2});
  const Tensor square = lg::randn(rng, {300, 300}) / 17;
  const Tensor v = lg::randn(rng, 300);
  BOOST_CHECK_LE(peak_of_einsum("ia,ja,jb->ib", {tall, tall, tall}), 2 * tall.logical_bytes());
  BOOST_CHECK_LE(peak_of_einsum("i,j,ij", {v, v, square}), 2 * v.logical_bytes());
  BOOST_CHECK_LE(peak_of_einsum("ij,kl->", {square, square}), v.logical_bytes());

  // Too many operands to search.
  Tensors chain(12, square);
  chain.push_back(v);
  const char* equation = "ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,lm,m";
  BOOST_CHECK_LE(peak_of_einsum(equation, chain), 3 * v.logical_bytes());
  Tensor expected = v;
  for (int i = 0; i < 12; ++i) expected = lg::matmul(square, expected);
  CHECK_AGREES(lg::einsum(equation, chain), expected);
}

BOOST_AUTO_TEST_CASE(no_summed_product_and_no_transpose_is_stored, CPU_ONLY) {
  const Tensor m = lg::randn(rng, {300, 300});
  const Tensor mask = m > 0;
  const std::size_t little = m.logical_bytes() / 20;
  for (const char* equation : {"ij,ij->", "ij,ij->i", "ij,ji->j"}) {
    BOOST_CHECK_LE(peak_of_einsum(equation, {m, m}), little);
    BOOST_CHECK_LE(peak_of_einsum(equation, {mask, m}), little);
  }
  BOOST_CHECK_LE(peak_of_einsum("ij,ij,ij->", {m, m, m}), little);
  BOOST_CHECK_LE(peak_of_einsum("ij,j,ij->i", {m, m[0], m}), little);

  const Tensor heads = lg::randn(rng, {2, 10, 3, 200});
  BOOST_CHECK_LE(peak_of_einsum("bqhd,bkhd->bhqk", {heads, heads}), 8 * 2 * 3 * 10 * 10);
  BOOST_CHECK_LE(peak_of_einsum("bqhd,bkhd->qk", {heads, heads}), 8 * 10 * 10);
  BOOST_CHECK_LE(peak_of_einsum("bqhd,q->bhd", {heads, lg::ones(10)}), 8 * 2 * 3 * 200);
  BOOST_CHECK(lg::einsum("ij,jk->ki", m, m).is_contiguous());
}

BOOST_AUTO_TEST_CASE(no_broadcast_is_stored, CPU_ONLY) {
  constexpr std::int64_t n = 1'000'000;
  const Tensor v = lg::tensor({1.0, 2.0});
  const Headroom headroom(4096);
  const auto total = [&](const Tensor& x) {
    const Tensor wide = lg::expand(x, {n, n, 2});
    return lg::sum(lg::einsum("ijk,jjk->i", wide, wide));
  };
  CHECK_VALUES(total(v), {5e12});
  CHECK_VALUES(lg::grad(total)(v), {2e12, 4e12});
  CHECK_VALUES(lg::compile(lg::grad(total))(v), {2e12, 4e12});
}

BOOST_AUTO_TEST_CASE(many_operands_and_many_axes) {
  std::string equation = "i";
  for (int i = 1; i < 1000; ++i) equation += ",i";
  const Tensor x = lg::tensor({1.0, -1.0, 2.0});
  CHECK_VALUES(lg::einsum(equation + "->i", Tensors(1000, x)), {1, 1, 0x1p1000});

  // Together these two have more labels than a tensor has axes.
  const Tensor a = lg::round(lg::randn(rng, std::vector(12, 2)));
  const Tensor square = lg::reshape(a, {64, 64});
  for (const lg::DType dtype : {lg::f64, lg::i64}) {
    const Tensor y = lg::einsum("abcdefghijkl,ghijklmnopqr", a.to(dtype), a.to(dtype));
    CHECK_AGREES(lg::reshape(y, {64, 64}), lg::matmul(square, square), 0);
  }

  // Every pair of 26 letters.
  equation.clear();
  for (char i = 'a'; i <= 'z'; ++i) {
    for (char j = 'a'; j < i; ++j) equation += {i, j, ','};
  }
  equation.pop_back();
  CHECK_THROWS(ShapeError, "einsum: an intermediate must have at most 16 axes",
               lg::einsum(equation, Tensors(325, lg::eye(2))));
}

BOOST_AUTO_TEST_CASE(bad_equations_throw) {
  const Tensor m = lg::ones({2, 3});
  const auto check = [&](const char* equation, const Tensors& operands, const char* message) {
    CHECK_THROWS(ShapeError, std::string("einsum: ") + message, lg::einsum(equation, operands));
  };
  check("ij,jk", {m, m},
        "the sizes of subscript 'j' must be equal or 1, got 3 in operand 0 and 2 in operand 1");
  check("...,...i", {m, m}, "the sizes of axis -1 of '...' must be equal or 1, got 3 in operand 0");
  check("ii", {lg::ones({1, 3})},
        "subscript 'i' repeats in operand 0, so its sizes there must be equal, got shape [1, 3]");
  check("ij,j", {m, m}, "operand 1 must have one subscript for each axis, got 1 for shape [2, 3]");
  check("i...jk", {m}, "operand 0 must have one subscript for each axis, got 3");
  check("ij,jk", {m}, "the number of operands must be 2, as in the equation, got 1");
  check("", {}, "the number of operands must be 1");
  check("ij->k", {m}, "subscript 'k' of the result must be in an operand");
  check("ij->ii", {m}, "subscript 'i' must not repeat in the result");
  check(
      "i1", {m},
      "the subscripts of operand 0 must be letters and at most one '...', got \"1\" at position 1");
  for (const char* equation : {"..ij", "...i...", "ij-i", "ij- >i", "ij->i,j", "ij->i->i"}) {
    check(equation, {m}, "the subscripts of ");
  }
  const Tensor deep = lg::ones(std::vector(9, 1));
  check("abcdefghi,jklmnopqr", {deep, deep}, "the result must have at most 16 axes, got 18");
  const Tensor wide = lg::expand(1.0, std::int64_t{1} << 40);
  check("i,j", {wide, wide}, "the element count must be below 2^60");
  CHECK_THROWS(TypeError, "einsum", lg::einsum("ij,j", m, Tensor()));
}

BOOST_AUTO_TEST_SUITE_END()
