#include "nn/classical/chain_leakage.hpp"

#include <Eigen/Cholesky>

namespace rfprint {

void mask_leakage_differences(const FingerprintSpace& space, float* covariance) {
  constexpr int kFirstIndex = get_value_index(PayloadTerm::kLeakage, 0);
  constexpr int kSize = 2 * kMaxChains;
  using Matrix = Eigen::Matrix<double, kSize, kSize>;
  using Vector = Eigen::Matrix<double, kSize, 1>;
  Eigen::Map<Eigen::Matrix<float, kSize, kSize>, 0, Eigen::OuterStride<kBlockSize>> stored(
      covariance + extent(kFirstIndex, kBlockSize));
  Matrix block = stored.cast<double>();
  block.diagonal() = block.diagonal() * (1 + 1e-5) + Vector::Constant(1e-12);
  const Matrix precision = block.llt().solve(Matrix::Identity());
  // The observed combination is the precision's principal eigenvector. Its eigenvalue is far above
  // the others, so power iteration converges in one step.
  int column = 0;
  precision.diagonal().maxCoeff(&column);
  const Vector in_phase = (precision * precision.col(column)).normalized();
  Vector quadrature;
  for (int i = 0; i < kSize; ++i) quadrature[i] = i % 2 == 0 ? -in_phase[i + 1] : in_phase[i - 1];
  const double variance = space.any_radio_variances[kFirstIndex];
  stored += (variance * (Matrix::Identity() - in_phase * in_phase.transpose() -
                         quadrature * quadrature.transpose()))
                .cast<float>();
}

}  // namespace rfprint
