/// @file
/// A Communicator over MPI. The library itself needs no MPI: link your program to the one you have.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include <mpi.h>

#include "leangrad/distributed/communicator.hpp"

namespace leangrad {

namespace detail {

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(MPI_Comm parent) {
    start_mpi();
    require_allowed_thread();
    if (parent == MPI_COMM_NULL) throw DistributedError("mpi: the communicator must not be null");
    // A copy keeps these messages apart from the program's own.
    require(MPI_Comm_dup(parent, &ranks_));
    require(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
    require(MPI_Comm_rank(ranks_, &rank_));
    require(MPI_Comm_size(ranks_, &size_));
  }
  ~MpiTransport() override {
    if (has_ended()) return;
    // From the wrong thread it could not tell the others that it has left.
    if (!is_allowed_thread()) is_stranded = true;
    if (!is_stranded) MPI_Comm_free(&ranks_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  // To give up leaves the exchange open, so the process ends without MPI_Finalize, and the launcher
  // stops the other ranks.
  void maximum(std::span<std::int64_t> values, bool may_give_up) override {
    constexpr double patience_in_seconds = 5;
    require_running();
    require_allowed_thread();
    auto room = std::make_unique<std::vector<std::int64_t>>(values.begin(), values.end());
    MPI_Request request = MPI_REQUEST_NULL;
    require(MPI_Iallreduce(MPI_IN_PLACE, room->data(), static_cast<int>(values.size()), MPI_INT64_T,
                           MPI_MAX, ranks_, &request));
    const double start = MPI_Wtime();
    for (int is_done = 0; may_give_up && is_done == 0;) {
      require(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
      if (is_done != 0 || MPI_Wtime() - start < patience_in_seconds) continue;
      abandoned = room.release();
      is_stranded = true;
      throw DistributedError("mpi: the other ranks did not answer");
    }
    require(MPI_Wait(&request, MPI_STATUS_IGNORE));
    std::copy(room->begin(), room->end(), values.begin());
  }

  // MPI_Allreduce need not round alike on every rank, and then their samplers would part ways.
  void sum(std::span<double> values) override {
    constexpr std::size_t most = std::size_t{1} << 27U;
    for (std::size_t done = 0; done < values.size(); done += most) {
      double* part = &values[done];
      const auto count = static_cast<int>(std::min(most, values.size() - done));
      require(MPI_Reduce(rank_ == 0 ? MPI_IN_PLACE : part, rank_ == 0 ? part : nullptr, count,
                         MPI_DOUBLE, MPI_SUM, 0, ranks_));
      require(MPI_Bcast(part, count, MPI_DOUBLE, 0, ranks_));
    }
  }

  void broadcast(std::span<char> bytes, int root) override {
    require(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, root, ranks_));
  }

 private:
  static bool has_ended() {
    int ended = 0;
    MPI_Finalized(&ended);
    return ended != 0;
  }

  static void require_running() {
    if (has_ended()) throw DistributedError("mpi: MPI_Finalize has been called already");
  }

  // Any thread may ask these two.
  static bool is_allowed_thread() {
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    return is_main != 0 || level >= MPI_THREAD_SERIALIZED;
  }

  static void require_allowed_thread() {
    if (is_allowed_thread()) return;
    throw DistributedError(
        "mpi: only the thread that started MPI may call it, unless MPI_Init_thread has provided "
        "MPI_THREAD_SERIALIZED or more");
  }

  static void start_mpi() {
    require_running();
    [[maybe_unused]] static const bool is_ours = [] {
      int started = 0;
      MPI_Initialized(&started);
      if (started != 0) return false;
      int level = 0;
      require(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level));
      std::atexit([] {
        must_finalize = true;
        finalize_if_unused();
      });
      return true;
    }();
  }

  // A static Communicator is destroyed after the handler of exit. One that never is, as after a
  // bare exit(), may have left the other ranks waiting, and to end without MPI_Finalize stops them.
  static void finalize_if_unused() {
    if (must_finalize && Count::alive == 0 && !is_stranded && !has_ended()) MPI_Finalize();
  }

  static void require(int code) {
    if (code == MPI_SUCCESS) return;
    std::string reason(MPI_MAX_ERROR_STRING, ' ');
    int length = 0;
    MPI_Error_string(code, reason.data(), &length);
    throw DistributedError("mpi: " + reason.substr(0, static_cast<std::size_t>(length)));
  }

  struct Count {
    static inline std::atomic<int> alive = 0;
    Count() { ++alive; }
    ~Count() {
      --alive;
      finalize_if_unused();
    }
  };

  static inline std::atomic<bool> must_finalize = false;
  static inline std::atomic<bool> is_stranded = false;  // Other ranks may be waiting for this one.
  static inline std::vector<std::int64_t>* abandoned = nullptr;  // MPI may still write to it.

  Count count_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace detail

namespace distributed {

/// The ranks of an MPI communicator, all of which must call this. If MPI has not been started, it
/// starts it, and ends it when the program exits, after any static Communicator is destroyed. If
/// you call `MPI_Finalize` yourself, destroy the result before.
/// @throws DistributedError On a thread that MPI's thread level does not allow.
inline Communicator mpi(MPI_Comm ranks = MPI_COMM_WORLD) {
  return Communicator(std::make_unique<detail::MpiTransport>(ranks));
}

}  // namespace distributed
}  // namespace leangrad
