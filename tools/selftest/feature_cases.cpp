#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "kernels/ops/burst_statistics.hpp"
#include "kernels/ops/knn.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

using Signal = std::vector<ComplexDouble>;

Signal get_packet(const RealVector& x, int packet, int length) {
  const auto* first = reinterpret_cast<const ComplexDouble*>(x.data()) + extent(packet, length);
  return {first, first + length};
}

ComplexDouble compute_twiddle(int bin, int n, int bin_count) {
  return std::polar(1.0, -2 * std::numbers::pi * bin * n / bin_count);
}
double compute_hann(int n, int bin_count) {
  return std::pow(std::sin(std::numbers::pi * n / bin_count), 2);
}

/// Returns one DFT bin of `segment` minus `mean`, with a Hann window of unit energy.
ComplexDouble compute_dft_bin(const ComplexDouble* segment, ComplexDouble mean, int bin,
                              int bin_count) {
  ComplexDouble total;
  for (int n = 0; n < bin_count; ++n)
    total += (segment[n] - mean) * compute_hann(n, bin_count) * compute_twiddle(bin, n, bin_count);
  return total / std::sqrt(0.375 * bin_count);
}

double compute_welch_bin(const Signal& x, int bin, int bin_count) {
  double total = 0;
  int segment_count = 0;
  for (size_t first = 0; first + bin_count <= x.size(); first += bin_count / 2, ++segment_count)
    total += std::norm(compute_dft_bin(&x[first], 0, bin, bin_count));
  return total / segment_count;
}

double compute_correlogram_bin(const Signal& x, int bin, int bin_count) {
  const auto length = static_cast<int>(x.size());
  ComplexDouble total;
  for (int lag = 1 - bin_count / 2; lag < bin_count / 2; ++lag) {
    ComplexDouble product;
    for (int n = std::max(0, -lag); n < std::min(length, length - lag); ++n)
      product += x[n + lag] * std::conj(x[n]);
    total += product * compute_hann(bin_count / 2 + lag, bin_count) *
             compute_twiddle(bin, lag, bin_count);
  }
  return total.real() / length;
}

bool is_on_integration_path(const std::string& kind, int half_bin_count, int path, int f1, int f2) {
  if (kind == "axial") return f1 == path - half_bin_count;
  if (f1 == 0 || std::abs(f2) > std::abs(f1)) return false;
  if (kind == "square") return std::abs(f1) == path + 1;
  if (kind == "circular") return std::abs(std::hypot(f1, f2) - (path + 1)) < 0.5;
  const double slope = static_cast<double>(f2) / f1;
  return slope >= 2.0 * path / half_bin_count - 1 &&
         (slope < 2.0 * (path + 1) / half_bin_count - 1 || path == half_bin_count - 1);
}

RealVector compute_integrated_bispectrum(const Signal& x, const FeatureSettings& settings,
                                         int path_count) {
  const int bin_count = settings.bins;
  const int half_bin_count = bin_count / 2;
  const size_t segment_count = x.size() / bin_count;
  double power = 0;
  for (const ComplexDouble sample : x) power += std::norm(sample) / static_cast<double>(x.size());
  Signal plane(extent(bin_count, bin_count));
  for (size_t segment = 0; segment < segment_count; ++segment) {
    const ComplexDouble* first = &x[segment * bin_count];
    const ComplexDouble mean =
        std::reduce(first, first + bin_count) / static_cast<double>(bin_count);
    Signal spectrum;
    for (int bin = -bin_count; bin < bin_count; ++bin)
      spectrum.push_back(compute_dft_bin(first, mean, bin, bin_count));
    for (int cell = 0; cell < bin_count * bin_count; ++cell) {
      const int f1 = cell / bin_count - half_bin_count;
      const int f2 = cell % bin_count - half_bin_count;
      plane[cell] += spectrum[bin_count + f1] * spectrum[bin_count + f2] *
                     std::conj(spectrum[bin_count + f1 + f2]);
    }
  }
  RealVector features(path_count);
  for (int path = 0; path < path_count; ++path) {
    int cell_count = 0;
    for (int cell = 0; cell < bin_count * bin_count; ++cell) {
      if (!is_on_integration_path(settings.integration, half_bin_count, path,
                                  cell / bin_count - half_bin_count,
                                  cell % bin_count - half_bin_count))
        continue;
      features[path] += std::abs(plane[cell]);
      ++cell_count;
    }
    features[path] /= cell_count * static_cast<double>(segment_count) * std::pow(power, 1.5);
  }
  return features;
}

RealVector compute_burst_statistics(Signal x, bool removes_cfo) {
  const auto size = static_cast<int>(x.size());
  const auto sum_over = [&](int count, auto term) {
    ComplexDouble sum;
    for (int n = 0; n < count; ++n) sum += term(n);
    return sum;
  };
  const double phase_step =
      removes_cfo ? std::arg(sum_over(size - 1, [&](int n) { return x[n + 1] * std::conj(x[n]); }))
                  : 0;
  Signal unit_phasors(size);
  std::vector<int> active_indices;
  for (int n = 0; n < size; ++n) {
    x[n] *= std::polar(1.0, -phase_step * n);
    if (std::abs(x[n]) <= 0.5) continue;
    unit_phasors[n] = x[n] / std::abs(x[n]);
    active_indices.push_back(n);
  }
  const auto average_over = [&](int count, auto term) {
    return sum_over(count, term) / (static_cast<double>(active_indices.size()) + 1e-3);
  };
  const auto convert_to_decibels = [](double power) { return 10 * std::log10(power); };
  const double mean_amplitude =
      average_over(size, [&](int n) { return std::abs(x[n] * unit_phasors[n]); }).real();
  const auto get_amplitude_deviation = [&](int n) {
    return (std::abs(x[n]) / mean_amplitude - 1) * std::abs(unit_phasors[n]);
  };
  const auto compute_moment = [&](int order) {
    return average_over(size, [&](int n) { return std::pow(get_amplitude_deviation(n), order); })
        .real();
  };
  const auto compute_imbalance_db = [&](int order) {
    return convert_to_decibels(std::norm(average_over(size,
                                                      [&](int n) {
                                                        return std::pow(x[n] / mean_amplitude,
                                                                        order) *
                                                               std::abs(unit_phasors[n]);
                                                      })) +
                               1e-5);
  };
  RealVector features(64);
  for (int bin = 0; bin < 64; ++bin)
    features[bin] = convert_to_decibels(compute_welch_bin(x, bin, 64));
  const auto append_complex = [&](ComplexDouble z) {
    features.insert(features.end(), {z.real(), z.imag()});
  };
  for (int i = 0; i < 12; ++i)
    append_complex(average_over(size - 1 - i / 6, [&](int n) {
      return std::pow(unit_phasors[n + 1 + i / 6] * std::conj(unit_phasors[n]), 1 + i % 6);
    }));
  for (const int first : {active_indices.front() - 3, active_indices.back() - 4}) {
    for (int n = first; n < first + 8; ++n)
      features.push_back(n >= 0 && n < size ? std::abs(x[n]) / mean_amplitude : 0);
  }
  features.insert(
      features.end(),
      {convert_to_decibels(compute_moment(2)), compute_moment(3) / std::pow(compute_moment(2), 1.5),
       convert_to_decibels(compute_moment(4) / std::pow(compute_moment(2), 2) + 1e-3),
       compute_imbalance_db(1), compute_imbalance_db(2)});
  append_complex(average_over(size - 2, [&](int n) {
    return unit_phasors[n + 2] * std::conj(unit_phasors[n]) * get_amplitude_deviation(n + 1);
  }));
  append_complex({static_cast<double>(active_indices.front()),
                  static_cast<double>(active_indices.back() - active_indices.front())});
  return features;
}

/// Returns the features of each packet in `x`, concatenated.
RealVector compute_spectral_features(FeatureKind kind, const FeatureSettings& settings,
                                     const RealVector& x, int length, bool in_decibels) {
  const auto compute_density =
      settings.psd_method == "welch" ? compute_welch_bin : compute_correlogram_bin;
  RealVector features;
  for (int packet = 0; extent(2, packet, length) < x.size(); ++packet) {
    const Signal signal = get_packet(x, packet, length);
    if (kind == FeatureKind::kBispectrum) {
      const int path_count = settings.integration == "axial" ? settings.bins : settings.bins / 2;
      std::ranges::copy(compute_integrated_bispectrum(signal, settings, path_count),
                        std::back_inserter(features));
      continue;
    }
    for (int i = 0; i < settings.bins; ++i)
      features.push_back(compute_density(signal, i - settings.bins / 2, settings.bins));
  }
  for (double& value : features) value = in_decibels ? 10 * std::log10(value) : value;
  return features;
}

std::string format_spectral_name(FeatureKind kind, const FeatureSettings& settings,
                                 int packet_count, int length) {
  const bool is_psd = kind == FeatureKind::kPsd;
  return fmt::format("{}_{}_{}x{}_bins{}", is_psd ? "psd" : "bispectrum",
                     is_psd ? settings.psd_method : settings.integration, packet_count, length,
                     settings.bins);
}

}  // namespace

OpTestCase make_burst_statistics_case(int packet_count, int length, bool removes_cfo) {
  return {
      fmt::format("burst_statistics_{}x{}", packet_count, length), [=](OpTestContext& context) {
        const auto plan = std::make_shared<FeaturePlan>(context.get_backend(), FeatureKind::kPsd,
                                                        FeatureSettings{}, length);
        RealVector x = context.draw_normal(extent(2, packet_count, length));
        // The offset keeps every magnitude away from the activity threshold.
        for (double& value : x) value += 1.0 / 128;
        const BurstStatistics op{
            packet_count,
            length,
            removes_cfo,
            context.upload_complex(x),
            plan->get_transform(),
            context.allocate_output<float>(extent(packet_count, BurstStatistics::kFeatureCount))};
        context.ops = {op};
        context.verify = [=, &context, plan_owner = plan] {
          RealVector expected;
          for (int packet = 0; packet < packet_count; ++packet)
            std::ranges::copy(compute_burst_statistics(get_packet(x, packet, length), removes_cfo),
                              std::back_inserter(expected));
          context.expect_near("features", op.features, expected, kFloat32Tolerance);
        };
      }};
}

OpTestCase make_spectral_features_case(FeatureKind kind, const FeatureSettings& settings,
                                       int packet_count, int length, bool in_decibels) {
  return {format_spectral_name(kind, settings, packet_count, length), [=](OpTestContext& context) {
            const auto plan =
                std::make_shared<FeaturePlan>(context.get_backend(), kind, settings, length);
            const RealVector x = context.draw_normal(extent(2, packet_count, length));
            auto* features =
                context.allocate_output<float>(extent(packet_count, plan->get_feature_count()));
            context.ops = {plan->make_operation(packet_count, context.upload_complex(x), features,
                                                in_decibels)};
            context.verify = [=, &context, plan_owner = plan] {
              context.expect_near("features", features,
                                  compute_spectral_features(kind, settings, x, length, in_decibels),
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_correlogram_plan_case(const ops::Shape& shape, int bin_count) {
  const FeatureSettings settings{.bins = bin_count, .psd_method = "correlogram"};
  return {fmt::format("plan_correlogram_{}x{}_bins{}", shape[0], shape[1], bin_count),
          [=](OpTestContext& context) {
            const ops::CorrelogramPlan plan(context.get_backend(), shape, {.bins = bin_count});
            const RealVector samples = context.draw_normal(2 * shape.get_element_count());
            const auto x = context.upload_tensor<ops::Complex64>(samples, shape);
            const auto y = context.allocate_tensor<float>({shape[0], bin_count});
            context.public_calls = [=] { plan.forward(x, y); };
            context.verify = [=, &context] {
              context.expect_near("y", y.data,
                                  compute_spectral_features(FeatureKind::kPsd, settings, samples,
                                                            static_cast<int>(shape[1]), false),
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_bispectrum_plan_case(const ops::Shape& shape, int n_fft,
                                     ops::Integration integration) {
  constexpr const char* kIntegrationNames[] = {"square", "radial", "axial", "circular"};
  const FeatureSettings settings{.bins = n_fft,
                                 .integration = kIntegrationNames[static_cast<int>(integration)]};
  return {
      fmt::format("plan_bispectrum_{}_{}x{}_n{}", settings.integration, shape[0], shape[1], n_fft),
      [=](OpTestContext& context) {
        const ops::BispectrumPlan plan(context.get_backend(), shape,
                                       {.n_fft = n_fft, .integration = integration});
        const RealVector samples = context.draw_normal(2 * shape.get_element_count());
        const auto x = context.upload_tensor<ops::Complex64>(samples, shape);
        const auto dx = context.allocate_tensor<ops::Complex64>(shape);
        const auto y = context.allocate_tensor<float>(plan.get_output_shape());
        const RealVector dy_values = context.draw_normal(y.shape.get_element_count());
        const auto dy = context.upload_tensor<float>(dy_values, y.shape);
        const auto forward_workspace =
            context.allocate_workspace(plan.get_forward_workspace_size());
        const auto backward_workspace =
            context.allocate_workspace(plan.get_backward_workspace_size());
        context.public_calls = [=] {
          plan.forward(x, {}, y, forward_workspace);
          plan.backward(x, {}, dy, dx, backward_workspace);
        };
        context.verify = [=, &context] {
          const auto compute_features = [&](const RealVector& values) {
            return compute_spectral_features(FeatureKind::kBispectrum, settings, values,
                                             static_cast<int>(shape[1]), false);
          };
          context.expect_near("y", y.data, compute_features(samples), kFloat32Tolerance);
          context.expect_gradient("dx", dx.data, compute_features, samples, dy_values);
        };
      }};
}

OpTestCase make_knn_case(int query_count, int reference_count, int width, int k) {
  return {fmt::format("knn_{}x{}_of{}_k{}", query_count, width, reference_count, k),
          [=](OpTestContext& context) {
            constexpr int kClassCount = 4;
            // With small integers every product is exact, and many distances tie.
            const auto draw_integers = [&](size_t count) {
              RealVector values = context.draw_normal(count, 2);
              for (double& value : values) value = std::round(value);
              return values;
            };
            const RealVector x = draw_integers(extent(query_count, width));
            const RealVector references = draw_integers(extent(reference_count, width));
            RealVector half_squared_norms(reference_count);
            for (size_t i = 0; i < references.size(); ++i)
              half_squared_norms[i / width] += references[i] * references[i] / 2;
            std::vector<int> labels(reference_count);
            for (int& label : labels) label = context.get_random().next_index(kClassCount);
            const KnnSearch search{
                query_count,
                reference_count,
                width,
                k,
                context.upload_floats(x),
                context.upload_floats(references),
                context.upload_floats(half_squared_norms),
                context.allocate_output<Neighbor>(extent(query_count, k)),
                context.allocate_output<float>(extent(
                    query_count, min_value(reference_count, KnnSearch::kReferenceChunkSize)))};
            const KnnVote vote{query_count, k, search.nearest, context.upload(labels),
                               context.allocate_output<Prediction>(query_count)};
            context.ops = {search, vote};
            context.verify = [=, &context] {
              const std::vector<Neighbor> actual =
                  context.download(search.nearest, extent(query_count, k));
              const std::vector<Prediction> predictions =
                  context.download(vote.predictions, query_count);
              for (int query = 0; query < query_count; ++query) {
                std::vector<std::pair<double, int>> order(reference_count);
                for (size_t i = 0; i < references.size(); ++i) {
                  order[i / width].first +=
                      std::pow(references[i] - x[extent(query, width) + i % width], 2);
                  order[i / width].second = static_cast<int>(i / width);
                }
                std::ranges::partial_sort(order, order.begin() + k);
                std::array<int, kClassCount> votes{};
                for (int i = 0; i < k; ++i) {
                  context.expect_true(actual[extent(query, k) + i].index == order[i].second,
                                      "neighbors match the reference in order of distance");
                  ++votes[labels[order[i].second]];
                }
                const auto* max_votes = std::ranges::max_element(votes);
                context.expect_true(
                    predictions[query].label == max_votes - votes.begin() &&
                        std::abs(predictions[query].confidence * k - *max_votes) < 1e-3,
                    "the prediction is the most frequent label, with ties to the lowest");
              }
            };
          }};
}

}  // namespace rfprint::selftest
