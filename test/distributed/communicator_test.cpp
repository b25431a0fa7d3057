// Threads stand for the ranks here. on_mpi.cpp has real ones.
#include <algorithm>
#include <barrier>
#include <thread>

#include "support.hpp"

namespace {

using In = const Tensor&;
using lg::distributed::Communicator;
using Texts = std::vector<std::string>;

constexpr int count = 3;

struct Board {
  std::barrier<> turn{count};
  std::array<const void*, count> posted{};
};

class BetweenThreads final : public lg::detail::Transport {
 public:
  BetweenThreads(Board& board, int rank) : board_(board), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return count; }
  void maximum(std::span<std::int64_t> values, bool /*may_give_up*/) override {
    combine(values, [](auto a, auto b, int /*rank*/) { return std::max(a, b); });
  }
  void sum(std::span<double> values) override {
    combine(values, [](double a, double b, int /*rank*/) { return a + b; });
  }
  void broadcast(std::span<char> bytes, int root) override {
    combine(bytes, [root](char a, char b, int from) { return from == root ? b : a; });
  }

 private:
  template <class T, class Fold>
  void combine(std::span<T> values, Fold fold) {
    const std::vector<T> own(values.begin(), values.end());
    board_.posted.at(rank_) = own.data();
    board_.turn.arrive_and_wait();
    for (int from = 0; from < count; ++from) {
      const auto* theirs = static_cast<const T*>(board_.posted.at(from));
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = from == 0 ? theirs[i] : fold(values[i], theirs[i], from);
    }
    board_.turn.arrive_and_wait();
  }

  Board& board_;
  int rank_;
};

// What each rank throws, or else nothing.
Texts on_ranks(const std::function<void(const Communicator&)>& work) {
  Board board;
  Texts thrown(count);
  std::array<std::thread, count> threads;
  for (int rank = 0; rank < count; ++rank) {
    threads.at(rank) = std::thread([&, rank] {
      try {
        work(Communicator(std::make_unique<BetweenThreads>(board, rank)));
      } catch (const std::exception& error) {
        thrown[rank] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return thrown;
}

void check_all_have(const Texts& thrown, std::string_view text) {
  for (const std::string& each : thrown) BOOST_CHECK_MESSAGE(each.find(text) != each.npos, each);
}

struct FailsBackward {
  static constexpr auto name = "fails";
  bool fails;

  static Tensor forward(In x) { return 2 * x; }
  auto pullback(lg::Capture& /*capture*/, In /*x*/, In /*y*/) const {
    return [fails = fails](In dy) { return fails ? throw lg::DomainError("backward") : 2 * dy; };
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributed_communicator, Fixture)

BOOST_AUTO_TEST_CASE(every_rank_gets_the_whole_value_and_derivatives) {
  const Tensor data = lg::randn(rng, {8, 2});
  const Tensor x = lg::tensor({0.3, -0.7});
  const auto sums_over = [](In rows) {
    return [rows](In a) { return lg::sum(lg::sin(rows * a), 0); };
  };
  const auto derivatives = [&](const auto& f) {
    return lg::cat({lg::unsqueeze(f(x), 0), lg::grad(f)(x), lg::hvp(f, x, x)});
  };
  const Tensor expected = derivatives([&](In a) { return lg::sum(sums_over(data)(a) * a); });
  std::array<Tensors, count> found;
  const Texts thrown = on_ranks([&](const Communicator& ranks) {
    const auto local = sums_over(ranks.shard(data));
    const auto weighted = [local](In a, In b) { return lg::sum(local(a) * b); };
    found.at(ranks.rank()) = {
        derivatives([&](In a) { return lg::sum(ranks.all_reduce(local, a) * a); }),
        derivatives([&](In a) { return ranks.all_reduce_scalar(weighted, a, a); })};
  });
  BOOST_CHECK(thrown == Texts(count));
  for (const Tensors& each : found) {
    for (const Tensor& actual : each) CHECK_AGREES(actual, expected);
  }
}

BOOST_AUTO_TEST_CASE(one_process_is_a_group_too) {
  const Communicator alone;
  const Tensor data = lg::randn(rng, {1000, 3});
  const auto local = [data](In a, In b) { return lg::sum(lg::sin(data * a) * b); };
  LEANGRAD_CHECK_RULE([&](In a, In b) { return alone.all_reduce_scalar(local, a, b); },
                      lg::randn(rng, 3), 0.5, RuleOptions{.max_saved_bytes = 32});
  LEANGRAD_CHECK_RULE([&](In a, In b) { return alone.all_reduce(local, a, b); }, lg::randn(rng, 3),
                      0.5, RuleOptions{.max_saved_bytes = 32});

  const Tensor x = lg::ones(3);
  CHECK_THROWS(TapeError, "would cover only one rank",
               lg::grad([&](In a) { return alone.all_reduce(lg::sum(a)); })(x));
  CHECK_THROWS(TapeError, "would cover only one rank", lg::grad([&](In a) {
                 return alone.all_reduce_scalar([&](In b) { return local(a, b); }, a);
               })(x));
  CHECK_THROWS(TapeError, "compile what it sums",
               lg::compile([&](In a) { return alone.all_reduce(a); })(x));
  std::thread([&] {
    CHECK_THROWS(DistributedError, "the thread that made it", alone.all_reduce(x));
  }).join();
  CHECK_THROWS(ShapeError, "must give one number", alone.all_reduce_scalar(std::identity(), x));
  CHECK_THROWS(DistributedError, "must not communicate",
               alone.all_reduce([&](In a) { return alone.all_reduce(a); }, x));
}

BOOST_AUTO_TEST_CASE(an_exception_on_one_rank_reaches_all) {
  const Tensor x = lg::scalar(1.0);
  const Texts thrown = on_ranks([&](const Communicator& ranks) {
    ranks.all_reduce([&](In a) { return ranks.rank() == 1 ? throw std::range_error("mine") : a; },
                     x);
  });
  BOOST_CHECK((thrown == Texts{"rank 1: mine", "mine", "rank 1: mine"}));
  check_all_have(on_ranks([&](const Communicator& ranks) {
                   const auto local = [&](In a) {
                     return lg::apply(FailsBackward{ranks.rank() == 2}, a);
                   };
                   lg::grad([&](In a) { return ranks.all_reduce(local, a); })(x);
                 }),
                 "backward");
}

BOOST_AUTO_TEST_CASE(ranks_that_are_out_of_step_throw) {
  check_all_have(
      on_ranks([](const Communicator& ranks) { ranks.all_reduce(lg::ones(ranks.rank())); }),
      "the same shapes");
  check_all_have(on_ranks([](const Communicator& ranks) {
                   ranks.all_reduce(std::identity(), lg::scalar(ranks.rank()));
                 }),
                 "the inputs must be the same");
  const Texts thrown = on_ranks([](const Communicator& ranks) {
    if (ranks.rank() == 0) throw std::range_error("no data");
    ranks.all_reduce(lg::ones(1));
  });
  BOOST_CHECK(
      (thrown == Texts{"no data", "all_reduce: rank 0 has left", "all_reduce: rank 0 has left"}));
}

BOOST_AUTO_TEST_CASE(together_recovers_even_if_a_rank_swallows_the_error) {
  std::array<double, count> after{};
  const Texts thrown = on_ranks([&](const Communicator& ranks) {
    try {
      ranks.together([&] {
        if (ranks.rank() == 2) throw lg::DomainError("early");
        for (int tries = 0; tries < 3; ++tries) {
          try {
            ranks.all_reduce(lg::ones(1));
          } catch (const lg::DistributedError&) {
            continue;
          }
        }
      });
    } catch (const lg::DomainError&) {
      after.at(ranks.rank()) = ranks.all_reduce(lg::ones(1)).item();
    }
  });
  BOOST_CHECK(thrown == Texts(count));
  BOOST_CHECK((after == std::array{3.0, 3.0, 3.0}));
}

BOOST_AUTO_TEST_CASE(a_run_stops_on_all_ranks_at_once) {
  std::array<Tensor, count> found;
  const Texts thrown = on_ranks([&](const Communicator& ranks) {
    const auto watch = [&](const lg::infer::Progress& at) {
      return at.done < 20 + 4 * ranks.rank();
    };
    lg::Generator same(1);
    const auto density = [&](In x) {
      return ranks.all_reduce_scalar([](In a) { return -a * a; }, x);
    };
    found.at(ranks.rank()) = lg::infer::NUTS({.warmup_steps = 2, .monitor = {watch}})
                                 .run_density(same, density, lg::scalar(1))["x"];
  });
  BOOST_REQUIRE(thrown == Texts(count));
  BOOST_CHECK_EQUAL(found[0].shape(), (Shape{4, 3}));
  CHECK_AGREES(found[2], found[0], 0);
}

BOOST_AUTO_TEST_SUITE_END()
