#include <fmt/format.h>

#include "dsp/features/chain_tables.hpp"
#include "dsp/features/fingerprint_extractor.hpp"
#include "dsp/wifi/dsss.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "tools/selftest/fingerprint/fit_reference.hpp"
#include "tools/selftest/fingerprint/synthetic_frame.hpp"

namespace rfprint::selftest {
namespace {

/// A ridge of 1e-4 of the diagonal limits the condition number of the float32 normal equations to
/// about 1e4.
constexpr double kSolutionTolerance = 3e-3;

void expect_reference(OpTestContext& context, const FitReference& expected,
                      const ImpairmentEstimate* actual) {
  const ImpairmentEstimate estimate = context.download(actual, 1)[0];
  context.expect_true(estimate.chain_count == expected.chain_count,
                      fmt::format("chain_count {} equals the reference value {}",
                                  estimate.chain_count, expected.chain_count));
  // Each coefficient has its own scale, so its errors are measured in its standard deviation.
  const ComplexVector values = read_planar(estimate.values[0], kBasisSize);
  const ComplexVector factor =
      read_planar(estimate.covariance_factor[0][0], kBasisSize * kBasisSize);
  for (int j = 0; j < kBasisSize; ++j) {
    const auto get_column = [&](const ComplexVector& matrix) {
      return make_vector(kBasisSize, [&](int i) { return matrix[i * kBasisSize + j]; });
    };
    const ComplexVector column = get_column(expected.covariance_factor);
    const double standard_deviation = std::sqrt(compute_energy(column));
    const double value_error = std::abs(values[j] - expected.values[j]) /
                               (standard_deviation + std::abs(expected.values[j]));
    const double factor_error =
        std::sqrt(compute_energy(subtract_columns(get_column(factor), {column}, {1}))) /
        standard_deviation;
    context.expect_true(value_error < kSolutionTolerance && factor_error < kSolutionTolerance,
                        fmt::format("coefficient {} has relative errors of {:.2g} in values and "
                                    "{:.2g} in covariance_factor, both below {}",
                                    j, value_error, factor_error, kSolutionTolerance));
  }
  // `crosstalk` is exponential in a difference of float32 log-likelihoods.
  context.expect_near("crosstalk", actual->crosstalk, expected.crosstalk, 3e-2);
  context.expect_near("residual_power", &actual->residual_power, {expected.residual_power},
                      kSolutionTolerance);
  context.expect_near("cfo", &actual->cfo, {expected.cfo}, kFloat32Tolerance);
  // `cfo_variance` inherits part of the error of `residual_power`.
  context.expect_near("cfo_variance", &actual->cfo_variance, {expected.cfo_variance},
                      10 * kFloat32Tolerance);
}

/// For each impairment in `basis`, records a failure unless the reported covariance over the chains
/// accepts the injected values. With an OFDM payload it must also reject zero.
void expect_impairments_recovered(OpTestContext& context, const SyntheticFrame& frame,
                                  const Basis& basis, bool has_ofdm_payload,
                                  const ImpairmentEstimate& estimate) {
  const ComplexVector values = read_planar(estimate.values[0], kBasisSize);
  const ComplexVector factor =
      read_planar(estimate.covariance_factor[0][0], kBasisSize * kBasisSize);
  for (int term = 0; term < kPayloadTermCount; ++term) {
    ComplexMatrix columns;
    ComplexVector injected;
    ComplexVector estimated;
    RealVector bias_variances;
    // A single chain's higher orders of compression have the other chains' indices, and are zero.
    for (int chain = 0; chain < kMaxChains; ++chain) {
      const auto* function =
          std::ranges::find(basis, get_value_index(static_cast<PayloadTerm>(term), chain),
                            &BasisFunction::value_index);
      if (function == basis.end()) continue;
      const auto j = function - basis.begin();
      columns.push_back(make_vector(kBasisSize, [&](int i) { return factor[i * kBasisSize + j]; }));
      injected.push_back(frame.impairments[chain][term]);
      estimated.push_back(values[j]);
      bias_variances.push_back(estimate.crosstalk[chain] * std::norm(injected.back()));
    }
    if (columns.empty()) continue;
    ComplexMatrix covariance = compute_gram(columns);
    for (size_t i = 0; i < columns.size(); ++i) covariance[i][i] += bias_variances[i];
    const ComplexMatrix whitener = factorize_cholesky(covariance);
    const double distance =
        compute_energy(whiten_vector(whitener, subtract_columns(estimated, {injected}, {1})));
    const double null_distance = compute_energy(whiten_vector(whitener, estimated));
    // With an exact model each coefficient would add 1 on average. The basis's band limit and the
    // errors of the split make it up to 2.
    const double bound = 4.0 + 4.0 * static_cast<double>(columns.size());
    context.expect_true(distance < bound,
                        fmt::format("PayloadTerm {} has a squared Mahalanobis distance of {:.3g} "
                                    "from the injected value, below {}",
                                    term, distance, bound));
    // The receiver observes only the sum of several chains' carrier leakages.
    if (has_ofdm_payload &&
        (estimate.chain_count == 1 || term != static_cast<int>(PayloadTerm::kLeakage)))
      context.expect_true(
          null_distance > bound,
          fmt::format(
              "PayloadTerm {} has a squared Mahalanobis distance of {:.3g} from zero, above {}",
              term, null_distance, bound));
  }
}

std::string format_fit_name(const FrameShape& shape, const WindowShape& window, bool fits_chains,
                            int frame_count) {
  constexpr const char* kRowBasisNames[] = {"", "_unequalized", "_equalized"};
  return fmt::format(
      "fit_impairments_{}{}_{}x{}_chains{}_symbols{}{}", shape.is_dsss ? "dsss" : "ofdm",
      kRowBasisNames[static_cast<int>(window.row_basis)], frame_count, window.preamble,
      shape.chain_count, shape.symbol_count, fits_chains ? "" : "_unsplit");
}

}  // namespace

OpTestCase make_fit_impairments_case(FrameShape shape, const WindowShape& window, int frame_count,
                                     bool fits_chains) {
  return {format_fit_name(shape, window, fits_chains, frame_count), [=](OpTestContext& context) {
            const FingerprintKind kind =
                shape.is_dsss ? FingerprintKind::kDsss : FingerprintKind::kOfdm;
            const bool has_split = can_resolve_chains(kind, window);
            const PreambleModel model =
                make_preamble_model(kind, window, dsss::kLongPreamble.scrambler_state);
            const auto tables = std::make_shared<PreambleTables>(context.get_backend(), model,
                                                                 has_split && fits_chains);
            const std::vector<SyntheticFrame> frames =
                make_synthetic_frames(shape, frame_count, context.get_random());
            auto* payloads = context.allocate_output<PayloadStatistics>(frame_count);
            std::vector<FrameMetadata> metadata(frame_count);
            std::vector<Complex> samples;
            for (int i = 0; i < frame_count; ++i) {
              const SyntheticFrame& frame = frames[i % frames.size()];
              metadata[i] = {.payload = shape.symbol_count > 0 ? payloads + i : nullptr,
                             .cfo = static_cast<float>(frame.cfo + (shape.is_dsss ? 3e-5 : 4e-4)),
                             .cfo_scale = i % 2 == 0 ? 1 : 1.02F,
                             .is_wide = i % 2 != 0,
                             .is_centered = true,
                             .variant = 1};
              std::ranges::copy(frame.extract_window(window, metadata[i].cfo),
                                std::back_inserter(samples));
              if (shape.symbol_count > 0)
                context.setup_ops.push_back(
                    make_payload_operation(context, {&frame, 1}, 1, payloads + i));
            }
            const FitImpairments op{
                frame_count,
                window.get_length(),
                context.upload(samples),
                context.upload(metadata),
                context.upload(std::vector<FitImpairments::Tables>{{}, tables->get_tables()}),
                has_split ? context.upload(std::vector{get_chain_split_tables()}) : nullptr,
                SyntheticFrame::kReceiverImage,
                context.allocate_output<ImpairmentEstimate>(frame_count)};
            context.ops = {op};
            context.verify = [=, &context, table_owner = tables] {
              for (int i = 0; i < frame_count; ++i) {
                const SyntheticFrame& frame = frames[i % frames.size()];
                const PayloadStatistics payload = context.download(payloads + i, 1)[0];
                FrameMetadata host_metadata = metadata[i];
                if (host_metadata.payload != nullptr) host_metadata.payload = &payload;
                expect_reference(
                    context,
                    compute_fit_reference(
                        model, op, has_split && fits_chains,
                        std::span(samples).subspan(extent(i, op.length), op.length), host_metadata),
                    op.estimates + i);
                const ImpairmentEstimate estimate = context.download(op.estimates + i, 1)[0];
                context.expect_true((estimate.is_wide != 0) == metadata[i].is_wide,
                                    "is_wide equals that of the metadata");
                context.expect_true(estimate.chain_count == shape.chain_count,
                                    fmt::format("chain_count {} equals the injected {}",
                                                estimate.chain_count, shape.chain_count));
                expect_cfo_recovered(context, frame, metadata[i].cfo,
                                     estimate.cfo / metadata[i].cfo_scale, estimate.cfo_variance);
                if (fits_chains)
                  expect_impairments_recovered(
                      context, frame,
                      shape.chain_count > 1 ? model.multi_chain : model.single_chain,
                      !shape.is_dsss && shape.symbol_count > 0, estimate);
              }
            };
          }};
}

}  // namespace rfprint::selftest
