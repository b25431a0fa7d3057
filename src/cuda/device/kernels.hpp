// Every kernel that is written by hand, and not printed from a program.
#pragma once

#include "cuda/device/absorbing_zeros.hpp"
#include "cuda/device/indexing.hpp"
#include "cuda/device/orthogonal.hpp"
#include "cuda/device/sampling.hpp"
#include "cuda/device/scans.hpp"
#include "cuda/device/sorts.hpp"
#include "cuda/device/triangles.hpp"

namespace leangrad::detail::gpu {

/// The one argument of such a kernel.
template <class Kernel>
struct ForEach {
  Kernel kernel;
  Index count;
};

/// Calls `visit(kernel)` with one of each, whose arguments are all zero.
template <class Visit>
void for_each_written_kernel(Visit visit) {
  [&]<class... Kernels>(Kernels... each) { (visit(each), ...); }(
      Fill{}, SummariseChunks{}, ScanChunks{}, SortShortRuns{}, MergeRuns{}, Gather{},
      ScatterFibers{}, SumSortedBlocks{}, ScatterSorted{}, Recode{}, DrawPairs{}, DrawByRejection{},
      SearchTotals{}, ListAddresses{}, TransposeSquares{}, JudgeCholesky{}, JudgeLu{},
      FindBadPivots{}, ApplySwaps{}, MovePanels{}, DivideBySizes{}, TakeR{}, TakeQ{}, Symmetrise{},
      TakeEigensystem{}, RedoProduct{}, RedoSolve{});
}

}  // namespace leangrad::detail::gpu
