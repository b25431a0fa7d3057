/// @file
/// A Communicator over MPI. The library itself needs no MPI: link your program to the one you have.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <mpi.h>
#include <unistd.h>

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
    const std::lock_guard lock(mutex);
    older_ = std::exchange(newest, this);
  }
  ~MpiTransport() override {
    {
      const std::lock_guard lock(mutex);
      MpiTransport** link = &newest;
      while (*link != this) link = &(*link)->older_;
      *link = older_;
    }
    if (has_ended()) return;
    // From the wrong thread it could not tell the others that it has left.
    if (!is_allowed_thread()) is_stranded = true;
    if (!is_stranded) MPI_Comm_free(&ranks_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  /// Ends MPI, if it was started here. To end without that makes the launcher stop the other
  /// ranks, which is right if they may be waiting for this one.
  static void at_exit() {
    if (!must_finalize || is_forked() || has_ended()) return;
    is_exiting = true;
    const std::lock_guard lock(mutex);
    for (MpiTransport* each = newest; each != nullptr && !is_stranded; each = each->older_) {
      if (each->maker_ != std::this_thread::get_id()) return;
      each->leave();
    }
    if (!is_stranded) MPI_Finalize();
  }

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
    for (int is_done = 0; (may_give_up || is_exiting) && is_done == 0;) {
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

  static bool is_forked() { return getpid() != process; }

  // Any thread may ask these two.
  static bool is_allowed_thread() {
    if (is_forked()) return false;
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    return is_main != 0 || level >= MPI_THREAD_SERIALIZED;
  }

  static void require_allowed_thread() {
    if (is_allowed_thread()) return;
    if (is_forked()) throw DistributedError("mpi: the child of a fork must not call MPI");
    throw DistributedError(
        "mpi: only the thread that started MPI may call it, unless MPI_Init_thread has provided "
        "MPI_THREAD_SERIALIZED or more");
  }

  static void start_mpi() {
    const std::lock_guard lock(mutex);
    require_running();
    int started = 0;
    MPI_Initialized(&started);
    if (process == 0) process = getpid();
    if (started != 0) return;
    int level = 0;
    require(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level));
    must_finalize = true;
  }

  static void require(int code) {
    if (code == MPI_SUCCESS) return;
    std::string reason(MPI_MAX_ERROR_STRING, ' ');
    int length = 0;
    MPI_Error_string(code, reason.data(), &length);
    throw DistributedError("mpi: " + reason.substr(0, static_cast<std::size_t>(length)));
  }

  static inline std::mutex mutex;
  static inline MpiTransport* newest = nullptr;  // Of those that exist, which `older_` links.
  static inline std::atomic<pid_t> process = 0;
  static inline std::atomic<bool> must_finalize = false;
  static inline std::atomic<bool> is_exiting = false;
  static inline std::atomic<bool> is_stranded = false;  // Other ranks may be waiting for this one.
  static inline std::vector<std::int64_t>* abandoned = nullptr;  // MPI may still write to it.

  MpiTransport* older_ = nullptr;
  const std::thread::id maker_ = std::this_thread::get_id();
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
};

struct MpiEnding {
  ~MpiEnding() { MpiTransport::at_exit(); }
};

// It is made before the program's other statics, so it outlasts any that holds a Communicator.
[[gnu::init_priority(101)]] inline const MpiEnding mpi_ending;

}  // namespace detail

namespace distributed {

/// A Communicator of the processes of an MPI communicator, all of which must call this.
///
/// If MPI has not been started, it starts it, and ends it when the program exits, even if the
/// result is static or never destroyed. If you call `MPI_Finalize` yourself, destroy the result
/// before.
/// @param ranks It is duplicated, so the library's messages never meet your own.
/// @throws DistributedError If `ranks` is null, MPI has been finalised, or MPI's thread level does
///   not allow this thread.
inline Communicator mpi(MPI_Comm ranks = MPI_COMM_WORLD) {
  return Communicator(std::make_unique<detail::MpiTransport>(ranks));
}

}  // namespace distributed
}  // namespace leangrad
