// When a saved tensor is a formula, and what the tape then keeps.
#include <algorithm>
#include <sstream>

#include "autodiff/formula_support.hpp"
#include "malloc_figures.hpp"

namespace {

constexpr std::size_t array_bytes = 80'000;

struct OneArray : Fixture {
  void teardown() {
    x = start = {};
    tape = lg::Tape();
    Fixture::teardown();
  }

  Tensor slope_of(const Tensor& y) { return tape.gradient(lg::sum(y), {x})[0]; }
  Tensor other_array() { return lg::randn(rng, {100, 100}); }

  Tensor start = other_array();
  lg::Tape tape;
  Tensor x = tape.watch(start);
};

// x^3, which reads its handle in both passes and keeps a plain pointer to the tensor as well.
struct CubeOfSaved {
  static constexpr auto name = "cube";
  static Tensor forward(const Tensor& x) { return x * x * x; }
  static auto pullback(lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
    const lg::Saved saved = capture.save(x);
    return [saved, pointer = &*saved, shape = saved->dim()](const Tensor& dy) {
      return (shape + 1.0) * dy * *saved * *pointer;
    };
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_formula, OneArray)

BOOST_AUTO_TEST_CASE(tanh_does_not_keep_its_input_beside_its_output) {
  const Tensor y = lg::sum(lg::square(lg::tanh(x)));
  const lg::MemoryReport report = tape.memory();
  BOOST_CHECK_EQUAL(report.saved_bytes, array_bytes);
  BOOST_CHECK_EQUAL(report.exclusive_bytes, 0);
  BOOST_CHECK_EQUAL(report.logical_bytes, 2 * array_bytes);
  BOOST_CHECK_EQUAL(report.formulas, 1);
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, array_bytes + 8);
  CHECK_AGREES(slope_of(y), 2 * lg::sinh(start) / lg::pow(lg::cosh(start), 3));
}

BOOST_AUTO_TEST_CASE(pairwise_differences_keep_their_points) {
  const Tensor a = tape.watch(lg::randn(rng, 100));
  const Tensor b = lg::randn(rng, 200);
  const Tensor y = lg::sum(lg::square(lg::unsqueeze(a, 1) - b));
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 300 * 8);
  CHECK_AGREES(tape.gradient(y, {a})[0], 2 * (200 * a - lg::sum(b)));
}

BOOST_AUTO_TEST_CASE(a_tensor_under_64_kB_is_stored) {
  const auto f = [](const Tensors& a) { return lg::sum(lg::square(a[0] + 1)); };
  for (const auto& [dtype, least] : {std::pair(lg::f64, 8000), std::pair(lg::f32, 16'000)}) {
    BOOST_CHECK_EQUAL(tape_of(f, {lg::ones(least - 1, {.dtype = dtype})}).formulas, 0);
    BOOST_CHECK_EQUAL(tape_of(f, {lg::ones(least, {.dtype = dtype})}).formulas, 1);
  }
}

BOOST_AUTO_TEST_CASE(a_formula_may_add_one_percent_more_than_its_tensor) {
  const auto f = [](const Tensors& a) { return lg::sum(lg::square(a[0] + a[1])); };
  BOOST_CHECK_EQUAL(tape_of(f, {lg::ones({100, 100}), lg::ones(100)}).saved_bytes, 80'800);
  BOOST_CHECK_EQUAL(tape_of(f, {lg::ones({99, 100}), lg::ones(100)}).saved_bytes, 79'200);
  BOOST_CHECK_EQUAL(tape_of(f, {start, other_array()}).formulas, 0);
}

BOOST_AUTO_TEST_CASE(sources_that_the_tape_holds_are_free) {
  const Tensor w = tape.watch(other_array());
  const Tensor y = lg::sum(lg::sin(x * w));
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 2 * array_bytes);
  CHECK_AGREES(slope_of(y), lg::cos(start * w) * w);
}

BOOST_AUTO_TEST_CASE(a_formula_does_not_pin_the_buffer_of_a_small_source) {
  const Tensor table = tape.watch(lg::randn(rng, {10, 100, 100}));
  const Tensor y = lg::sum(lg::sin(2 * table[3]));
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, array_bytes);
  CHECK_AGREES(tape.gradient(y, {table})[0][3], 2 * lg::cos(2 * table[3]));
}

BOOST_AUTO_TEST_CASE(an_unsaved_formula_keeps_nothing_alive_and_blocks_no_reuse) {
  Tensor source = other_array();
  Tensor y = source + 1;
  BOOST_CHECK_LT(peak_bytes_of([&] { source = lg::exp(std::move(source)); }), array_bytes / 2);
  BOOST_CHECK_LT(peak_bytes_of([&] { y = std::move(y) * 2; }), array_bytes / 2);
  source = {};
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, 2 * array_bytes);
}

BOOST_AUTO_TEST_CASE(a_source_that_is_freed_or_overwritten_voids_the_formula) {
  const Tensor rows = lg::arange(3, {.dtype = lg::i64});
  const auto doubled = lg::compile([](const Tensor& a) { return a * 2; });
  const std::vector<std::function<void(Tensor&)>> fates = {
      [](Tensor& a) { a = {}; },
      [](Tensor& a) { a = lg::zeros(a.shape()); },
      [](Tensor& a) {
        a = {};
        a = lg::full({100, 100}, 7.0);  // It gets the same address.
      },
      [](Tensor& a) { a += 1; },
      [](Tensor& a) { a = lg::sin(std::move(a)); },
      [](Tensor& a) { a = lg::fuse([](auto b) { return b * b; })(std::move(a)); },
      [&](Tensor& a) {
        a = lg::index_add(std::move(a), 0, rows, lg::ones({3, 100}));
      },
      [&](Tensor& a) { a = doubled(std::move(a)); },
      [&](Tensor& a) { a = lg::optim::SGD().step(a, start); },
      [&](Tensor& a) {
        // As a cotangent, it has the gradient of a slice added to it in place.
        lg::Tape inner;
        const Tensor b = inner.watch(start);
        Tensors cotangents{lg::ones(100)};
        cotangents.push_back(std::move(a));
        a = inner.gradient({b[0], b}, {b}, std::move(cotangents))[0];
      },
  };
  for (std::size_t i = 0; i < fates.size(); ++i) {
    BOOST_TEST_CONTEXT("fate " << i) {
      lg::Tape own;
      const Tensor w = own.watch(start);
      Tensor source = other_array();
      Tensor factor = source * 3;
      const std::vector<double> expected = factor.to_vector();
      fates[i](source);
      const Tensor y = lg::sum(w * std::exchange(factor, {}));
      BOOST_CHECK_EQUAL(own.memory().formulas, 0);
      CHECK_VALUES(own.gradient(y, {w})[0], expected, 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_saved_source_is_not_overwritten) {
  Tensor source = other_array();
  const std::vector<double> expected = (source * 3).to_vector();
  const Tensor y = lg::sum(x * (source * 3));
  BOOST_CHECK_EQUAL(tape.memory().formulas, 1);
  source += 1;
  CHECK_VALUES(slope_of(y), expected, 0);
}

BOOST_AUTO_TEST_CASE(an_overwritten_tensor_does_not_keep_its_old_formula) {
  Tensor factor = start * 3;
  factor += other_array();
  const std::vector<double> expected = factor.to_vector();
  const Tensor y = lg::sum(x * std::exchange(factor, {}));
  CHECK_VALUES(slope_of(y), expected, 0);
}

BOOST_AUTO_TEST_CASE(an_adopted_buffer_is_never_a_source, CPU_ONLY) {
  std::vector<double> buffer(10'000, 2.0);
  Tensor y;
  {
    const Tensor lent = lg::adopt(buffer.data(), {100, 100}, [](double* /*data*/) {});
    y = lg::sum(x * (lent * 3 + 1)) + lg::sum(x * lg::square(start * 0 + lent[0]));
  }
  BOOST_CHECK_EQUAL(tape.memory().formulas, 0);
  std::ranges::fill(buffer, -1.0);
  CHECK_VALUES(slope_of(y), std::vector(10'000, 11.0), 0);
}

BOOST_AUTO_TEST_CASE(a_formula_that_must_be_stored_after_all_lets_go_of_its_sources) {
  Tensor source = lg::cumsum(x, 0);
  Tensor z = source + 1;
  Tensor y = lg::sum(z * z);
  BOOST_CHECK_EQUAL(tape.memory().formulas, 2);
  source = {};
  for (const Tensor& rows : lg::chunk(z, 10)) y += lg::sum(lg::square(rows));
  const Tensor expected = lg::flip(lg::cumsum(lg::flip(4 * lg::detach(z), 0), 0), 0);
  BOOST_CHECK_EQUAL(tape.memory().formulas, 0);
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, array_bytes);
  CHECK_AGREES(slope_of(y), expected);
}

BOOST_AUTO_TEST_CASE(a_dropped_formula_frees_its_sources) {
  Tensor y;
  {
    const Tensor source = other_array();
    y = lg::sum(x * (source + 1));
  }
  BOOST_CHECK_EQUAL(tape.memory().formulas, 1);
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, array_bytes);
  y = {};
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, array_bytes);
}

BOOST_AUTO_TEST_CASE(a_users_rule_saves_a_formula) {
  const auto f = [](const Tensor& a) { return lg::sum(lg::apply(CubeOfSaved{}, 2 * a + 1)); };
  const Tensor y = f(x);
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, 0);
  BOOST_CHECK_EQUAL(tape.memory().formulas, 1);
  CHECK_AGREES(slope_of(y), 6 * lg::square(2 * start + 1));
  CHECK_AGREES(lg::hvp(f, start, lg::ones({100, 100})), 24 * (2 * start + 1));
}

BOOST_AUTO_TEST_CASE(the_rule_checker_does_not_blame_a_rule_for_a_formula, LARGE) {
  const auto cube = [](const Tensor& a) { return lg::apply(CubeOfSaved{}, 0.5 * a); };
  LEANGRAD_CHECK_RULE(cube, start, RuleOptions{.max_saved_bytes = array_bytes, .frees = {0}});
}

BOOST_AUTO_TEST_CASE(each_of_two_nested_tapes_saves_formulas) {
  const Tensor slope = lg::grad([](const Tensor& a) { return lg::sum(lg::sin(3 * a)); })(x);
  const Tensor y = lg::sum(slope);
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes / array_bytes, 0);
  CHECK_AGREES(slope_of(y), -9 * lg::sin(3 * start));
}

BOOST_AUTO_TEST_CASE(a_pullback_that_runs_again_keeps_no_elements) {
  const Tensor w = other_array();
  const auto f = [&](const Tensor& a) {
    const Tensor z = lg::exp(a);
    return lg::sum(lg::matmul(z, z) + z * z + lg::matmul(lg::transpose(z), w));
  };
  const lg::Pullback pullback = lg::vjp(f, start).pullback;
  const Tensors expected{without_formulas([&] { return lg::grad(f)(start); })};
  const std::size_t before = live_bytes();
  for (int i = 0; i < 2; ++i) {
    BOOST_CHECK(has_same_bits(pullback(1.0), expected));
    BOOST_CHECK_EQUAL(live_bytes(), before);
    BOOST_CHECK_EQUAL(pullback.memory().exclusive_bytes, 0);
  }
}

BOOST_AUTO_TEST_CASE(nothing_is_a_formula_while_a_script_is_recorded) {
  const Tensor data = other_array();
  std::size_t formulas = 0;
  const auto slope = [&](const Tensor& a) {
    lg::Tape inner;
    const Tensor b = inner.watch(a);
    const Tensor y = lg::sum(lg::sin(b + 1) * (data * 2));
    formulas += inner.memory().formulas;
    return inner.gradient(y, {b})[0];
  };
  const Tensor expected = 2 * lg::cos(start + 1) * data;
  CHECK_AGREES(lg::compile(slope)(start), expected);
  CHECK_AGREES(lg::vmap(slope)(lg::stack({start, start}))[1], expected);
  BOOST_CHECK_EQUAL(formulas, 0);
}

// Its tiles, and so the order of its sum, follow from the bytes that each row takes.
BOOST_AUTO_TEST_CASE(a_tiled_sum_has_the_same_tiles_with_and_without_formulas) {
  const auto tiles_of = [&](const Tensor& data) {
    std::vector<std::int64_t> sizes;
    const auto terms = [&](const Tensor& rows, const Tensor& w) {
      sizes.push_back(rows.size(0));
      return lg::sum(lg::sin(rows * w + 1) * lg::square(rows - w));
    };
    lg::grad([&](const Tensor& w) { return lg::tiled_sum(terms, data, w); })(1.5);
    return sizes;
  };
  const Tensor data = lg::randn(rng, {100, 3000});
  const std::vector<std::int64_t> expected = without_formulas([&] { return tiles_of(data); });
  BOOST_TEST(tiles_of(data) == expected, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_recorded_backward_pass_reads_the_formulas_of_an_eager_tape) {
  const auto f = [](const Tensor& a) { return lg::sum(lg::sin(2 * a), {0, 1}) * lg::arange(3.0); };
  const Tensor expected = 2 * lg::cos(2 * start);
  CHECK_AGREES(lg::jacobian(f)(start)[2], 2 * expected);
  const lg::Pullback pullback = lg::vjp(f, start).pullback;
  BOOST_CHECK_EQUAL(pullback.memory().formulas, 1);
  const auto backward = [&](const Tensor& dy) { return pullback(dy)[0]; };
  CHECK_AGREES(lg::compile(backward)(lg::ones(3)), 3 * expected);
  CHECK_AGREES(lg::vmap(backward)(lg::eye(3))[1], expected);
}

// The longest formula bounds the work for each link, and the history that each buffer holds.
BOOST_AUTO_TEST_CASE(a_chain_stays_linear) {
  const auto chain_of = [&](int links, const std::function<Tensor(const Tensor&)>& link) {
    return tape_of(
        [&](const Tensors& a) {
          Tensor y = a[0];
          for (int i = 0; i < links; ++i) y = link(y);
          return y;
        },
        {start});
  };
  const auto arithmetic = [](const Tensor& y) { return 0.5 * y * y; };
  const auto function = [](const Tensor& y) { return lg::tanh(y); };
  const lg::MemoryReport shorter = chain_of(60, arithmetic);
  const lg::MemoryReport longer = chain_of(120, arithmetic);
  BOOST_CHECK_GE(longer.saved_bytes, 120 / lg::detail::Lineage::most_steps * array_bytes);
  BOOST_CHECK_LE(longer.saved_bytes, 120 / 3 * array_bytes);
  BOOST_CHECK_LE(longer.record_bytes, shorter.record_bytes * 21 / 10);
  BOOST_CHECK_EQUAL(chain_of(40, function).saved_bytes, 20 * array_bytes);
}

BOOST_AUTO_TEST_CASE(a_costly_function_is_stored) {
  const auto f = [](const Tensors& a) { return lg::sum(lg::square(lg::lgamma(a[0]))); };
  BOOST_CHECK_EQUAL(tape_of(f, {start}).formulas, 0);
}

BOOST_AUTO_TEST_CASE(a_formula_with_many_uses_is_computed_once) {
  // A sum whose pullback notes which contents it was given.
  struct Probe {
    const char* name = "probe";
    std::vector<std::uint64_t>* contents;
    static Tensor forward(const Tensor& a) { return lg::sum(a); }
    auto pullback(lg::Capture& capture, const Tensor& a, const Tensor& /*y*/) const {
      return [*this, a = capture.save(a)](const Tensor& dy) {
        contents->push_back(lg::detail::content_id(*lg::detail::Access::view(*a)->storage));
        return lg::expand(dy, a->shape());
      };
    }
  };
  std::vector<std::uint64_t> contents;
  Tensor y = lg::scalar(0.0);
  {
    const Tensor kernel = lg::exp(x);
    for (int i = 0; i < 5; ++i) y += lg::apply(Probe{.contents = &contents}, kernel);
  }
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, 0);
  CHECK_AGREES(slope_of(y), 5 * lg::exp(start));
  BOOST_CHECK_EQUAL(std::ranges::count(contents, contents.at(0)), 5);
}

// Each of the eight has ten numbers and a tensor, which is more than one kernel takes.
BOOST_AUTO_TEST_CASE(a_pullback_reads_many_formulas_of_many_inputs) {
  const auto product = lg::fuse([](auto... factors) { return (factors * ...); });
  const auto f = [&](const Tensor& a) {
    const auto factor = [&](int k) {
      Tensor y = a;
      for (int i = 1; i <= 5; ++i) y = std::move(y) * (1 - 0.01 * k - 0.001 * i) + 0.1 * k / i;
      return y;
    };
    return lg::sum(product(factor(1), factor(2), factor(3), factor(4), factor(5), factor(6),
                           factor(7), factor(8)));
  };
  BOOST_CHECK_EQUAL(tape_of([&](const Tensors& a) { return f(a[0]); }, {start}).formulas, 8);
  CHECK_SAME_WITHOUT_FORMULAS(Tensors{lg::grad(f)(start)});
}

BOOST_AUTO_TEST_CASE(a_formula_may_have_more_axes_than_its_reader) {
  const Tensor deep = lg::randn(rng, {1, 1, 100, 100});
  const Tensor y = lg::sum(x * lg::reshape(lg::reshape(deep + 1, {1, 100, 100}) * 2, {100, 100}));
  BOOST_CHECK_EQUAL(tape.memory().formulas, 1);
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, 0);
  CHECK_AGREES(slope_of(y), 2 * deep[0][0] + 2);
}

BOOST_AUTO_TEST_CASE(a_pointwise_pullback_does_not_store_its_formula) {
  const Tensor big = lg::randn(rng, {400, 500});
  const std::size_t bytes = big.logical_bytes();
  const auto backward_peak = [&](const Tensor& at, const auto& f) {
    lg::Tape own;
    const Tensor w = own.watch(at);
    const Tensor y = lg::sum(f(w));
    BOOST_CHECK_EQUAL(own.memory().exclusive_bytes / bytes, 0);
    return peak_bytes_of([&] { own.gradient(y, {w}); });
  };
  BOOST_CHECK_LT(backward_peak(big, [](const Tensor& w) { return (w + 1) * (w - 1); }),
                 2.1 * bytes);
  // A GPU stores a formula that is summed.
  if (is_run_on_gpu()) return;
  BOOST_CHECK_LT(backward_peak(big[0], [&](const Tensor& w) { return w * lg::exp(big); }),
                 0.6 * bytes);
}

BOOST_AUTO_TEST_CASE(a_gradient_takes_the_buffer_of_a_source_that_it_is_the_last_to_read) {
  Tensor y;
  {
    const Tensor source = other_array();
    y = lg::sum(x * lg::exp(source));
  }
  BOOST_CHECK_EQUAL(tape.memory().formulas, 1);
  BOOST_CHECK_LT(peak_bytes_of([&] { tape.gradient(y, {x}); }), array_bytes / 2);
}

BOOST_AUTO_TEST_CASE(a_pass_that_runs_out_of_memory_resumes) {
  const Tensor w = other_array();
  const auto f = [&](const Tensor& a) {
    const Tensor h = lg::tanh(a * w[0] + 1);
    return lg::sum(lg::matmul(h, h) * lg::sin(a + 2) / (2 + h) * a[0]);
  };
  const Tensors expected{without_formulas([&] { return lg::grad(f)(start); })};
  const Tensor y = f(x);
  BOOST_CHECK_GE(tape.memory().formulas, 4);
  Tensors found;
  int failures = 0;
  for (std::size_t room = 0; found.empty(); room += array_bytes / 4) {
    try {
      const Headroom headroom(room);
      found = tape.gradient(y, {x});
    } catch (const lg::OutOfMemory&) {
      ++failures;
    }
  }
  BOOST_CHECK_GE(failures, 4);
  BOOST_CHECK(has_same_bits(found, expected));
}

BOOST_AUTO_TEST_CASE(the_report_says_which_rows_have_formulas) {
  const Tensor y = lg::sin(x + 1) * lg::sin(x);
  std::ostringstream text;
  text << tape.memory() << tape.memory().by_operation() << tape.memory().to_json();
  for (const char* part : {"sin [100, 100] (1 formula)", "mul [100, 100] (2 formulas)",
                           "sin [100, 100] (2 entries, 1 formula)", "\"formulas\": 3"})
    BOOST_CHECK_MESSAGE(text.str().find(part) != std::string::npos, part << " in " << text.str());
}

BOOST_AUTO_TEST_CASE(the_report_counts_the_heap_of_formulas, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  const auto term = [&](int i) { return lg::sum(lg::square(x * (i + 0.5) + start[i % 2])); };
  const Tensor first = term(0) + term(1);
  const std::size_t reported = tape.memory().record_bytes + tape.memory().closure_bytes;
  const std::size_t before = heap_in_use();
  Tensor y = first;
  for (int i = 0; i < 200; ++i) y += term(i);
  const auto measured = static_cast<double>(heap_in_use() - before);
  const lg::MemoryReport report = tape.memory();
  BOOST_CHECK_EQUAL(report.formulas, 202);
  BOOST_CHECK_CLOSE(static_cast<double>(report.record_bytes + report.closure_bytes - reported),
                    measured, 10);
}

BOOST_AUTO_TEST_SUITE_END()
