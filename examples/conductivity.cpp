// Recovers the conductivity of each cell of a plate from noisy temperatures, through Eigen's sparse
// solver. The picture has the true field on the left and the recovered one on the right.
// Usage: conductivity PICTURE.png [SIDE]
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <vector>

#include <leangrad/eigen.hpp>
#include <png.h>

namespace lg = leangrad;

namespace {

using Eigen::MatrixX, Eigen::MatrixXd, Eigen::SparseMatrix, Eigen::VectorX, Eigen::VectorXd;

constexpr int experiments = 4, sensors_per_side = 24;
constexpr double noise = 1e-4, smoothing_length = 0.05;

/// The unit square, in cells that count by rows.
struct Plate {
  int cells() const { return side * side; }

  /// The values of `f(x, y)` at the centres of the cells.
  template <class F>
  VectorXd field(F f) const {
    return VectorXd::NullaryExpr(cells(), [&](Eigen::Index cell) {
      const auto [row, column] = std::div(static_cast<int>(cell), side);
      return f((column + 0.5) / side, (row + 0.5) / side);
    });
  }

  /// Minus the divergence of `k` times the gradient, for a field that is zero on the edge.
  template <class T>
  SparseMatrix<T> diffusion(const VectorX<T>& k) const {
    std::vector<Eigen::Triplet<T>> terms;
    const auto join = [&](int a, int b) {
      const T face = (k[a] + k[b]) * (cells() / 2.0);
      terms.insert(terms.end(), {{a, a, face}, {b, b, face}, {b, a, -face}});
    };
    for (int i = 0; i < side; ++i) {
      for (int j = 0; j + 1 < side; ++j) {
        join(i * side + j, i * side + j + 1);
        join(j * side + i, (j + 1) * side + i);
      }
      for (const int edge : {i, i * side, i * side + side - 1, cells() - 1 - i}) {
        terms.emplace_back(edge, edge, k[edge] * (2.0 * cells()));
      }
    }
    SparseMatrix<T> lower(cells(), cells());
    lower.setFromTriplets(terms.begin(), terms.end());
    return lower;
  }

  int side;
};

/// Each experiment heats the plate in another pattern.
MatrixXd heat_sources(const Plate& plate) {
  MatrixXd sources(plate.cells(), experiments);
  for (int e = 0; e < experiments; ++e) {
    const auto [down, across] = std::div(e, 2);
    sources.col(e) = plate.field([m = 1 + across, n = 1 + down](double x, double y) {
      return 10 * (m * m + n * n) * std::sin(m * std::numbers::pi * x) *
             std::sin(n * std::numbers::pi * y);
    });
  }
  return sources;
}

/// What a grid of sensors reads in each experiment.
template <class T>
MatrixX<T> readings(const Plate& plate, const MatrixXd& sources, const VectorX<T>& log_k) {
  const Eigen::SimplicialLDLT<SparseMatrix<T>> solver(plate.diffusion<T>(log_k.array().exp()));
  const MatrixX<T> temperatures = solver.solve(sources.cast<T>());
  MatrixX<T> read(sensors_per_side * sensors_per_side, experiments);
  const auto place = [&](int i) { return (2 * i + 1) * plate.side / (2 * sensors_per_side); };
  for (int i = 0; i < read.rows(); ++i) {
    read.row(i) =
        temperatures.row(place(i / sensors_per_side) * plate.side + place(i % sensors_per_side));
  }
  return read;
}

/// The logarithm of the conductivity: a good conductor in a ring, and a poor one in a bar.
double true_field(double x, double y) {
  const auto inside = [](double depth) { return (1 + std::tanh(depth / 0.02)) / 2; };
  return inside(0.06 - std::abs(std::hypot(x - 0.38, y - 0.38) - 0.18)) -
         inside(std::min(0.09 - std::abs(x + y - 1.42), 0.36 - std::abs(x - y)));
}

/// Two fields side by side, from blue at -1 to red at 1.
bool write_picture(const char* path, int side, const VectorXd& left, const VectorXd& right) {
  std::vector<std::uint8_t> pixels;
  for (int row = 0; row < side; ++row) {
    for (const VectorXd* field : {&left, &right}) {
      for (const double value : field->segment(row * side, side)) {
        const double depth = std::min(std::abs(value), 1.0);
        for (const int full : value > 0 ? std::array{178, 24, 43} : std::array{33, 102, 172}) {
          pixels.push_back(static_cast<std::uint8_t>(std::lerp(247, full, depth)));
        }
      }
    }
  }
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = 2 * side;
  image.height = side;
  image.format = PNG_FORMAT_RGB;
  if (png_image_write_to_file(&image, path, 0, pixels.data(), 0, nullptr) != 0) return true;
  std::fprintf(stderr, "%s cannot be written: %s\n", path, image.message);
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const Plate plate{argc > 2 ? std::atoi(argv[2]) : 317};
  if (argc < 2 || plate.side < sensors_per_side || plate.side > 2000) {
    std::fprintf(stderr, "usage: conductivity PICTURE.png [SIDE], with 24 to 2000 cells a side\n");
    return 2;
  }
  const MatrixXd sources = heat_sources(plate);
  const VectorXd truth = plate.field(true_field);
  lg::Generator rng(1);
  MatrixXd measured = readings(plate, sources, truth);
  measured += noise * lg::to_eigen<double>(lg::randn(rng, {measured.rows(), measured.cols()}));

  // The unknowns are white noise, which this smooths into the field. That makes the prior's
  // curvature the identity, so the steps that the search takes do not depend on the grid.
  SparseMatrix<double> smoothing = plate.diffusion<double>(
      VectorXd::Constant(plate.cells(), smoothing_length * smoothing_length));
  smoothing.diagonal().array() += 1;
  const Eigen::SimplicialLDLT<SparseMatrix<lg::Real>> smoother(smoothing.cast<lg::Real>());
  const auto field_of = [&](const VectorX<lg::Real>& white) -> VectorX<lg::Real> {
    return smoother.solve(white * (0.1 * plate.side));
  };

  const auto energy = [&](const VectorX<lg::Real>& white) -> lg::Real {
    const MatrixX<lg::Real> errors = readings(plate, sources, field_of(white)) - measured;
    return (errors.squaredNorm() / (noise * noise) + white.squaredNorm()) / 2;
  };
  const lg::optim::Minimum found =
      lg::optim::LBFGS({.max_iter = 150})
          .minimize([&](const lg::Tensor& white) { return lg::apply_scalar(energy, white); },
                    lg::zeros(plate.cells()));

  const VectorXd recovered =
      field_of(lg::to_eigen<double>(found.x).col(0).cast<lg::Real>()).cast<double>();
  std::printf("After %d steps on %d unknowns, the field's error is %.0f%% of its size.\n",
              found.iterations, plate.cells(), 100 * (recovered - truth).norm() / truth.norm());
  return write_picture(argv[1], plate.side, truth, recovered) ? 0 : 1;
}
