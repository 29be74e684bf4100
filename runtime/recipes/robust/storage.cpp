#include "runtime/recipes/robust/storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "kernels/ops/burst_statistics.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/recipes/robust/spaces.hpp"

namespace rfprint::robust {
namespace {

template <class T>
auto as_floats(T& object) {
  using Float = std::conditional_t<std::is_const_v<T>, const float, float>;
  return std::span(reinterpret_cast<Float*>(&object), sizeof(T) / sizeof(float));
}

/// Calls f(tensor_name, member, member_shape, are_variances) for each tensor of a space.
template <class Space, class F>
void for_each_space_tensor(Space& space, F f) {
  f("population_means", space.population_means, TensorShape{kFingerprintSize}, false);
  f("population_variances", space.population_variances, TensorShape{kFingerprintSize}, true);
  f("any_radio_variances", space.any_radio_variances, TensorShape{kFingerprintSize}, true);
  f("frame_variances", space.frame_variances, TensorShape{kFingerprintSize}, true);
  f("session_covariances", space.session_covariance, TensorShape{kFingerprintSize, kBlockSize},
    false);
}

template <class Template, class F>
void for_each_template_tensor(Template& device_template, F f) {
  f("template_means", device_template.posterior.mean, TensorShape{kFingerprintSize}, false);
  // The uncertainty of the mean has this name in every format version; version 2 stores a scalar.
  f("print_variances", device_template.posterior.covariance,
    TensorShape{kFingerprintSize, kBlockSize}, false);
  f("template_frame_variances", device_template.frame_variances, TensorShape{kFingerprintSize},
    true);
  f("template_cfos", device_template.cfo, TensorShape{3}, false);
  f("template_log_weights", device_template.log_weight, TensorShape{}, false);
}

template <class GalleryType, class F>
void for_each_scalar(GalleryType& gallery, F f) {
  f("layout", gallery.layout);
  f("compression_deviation", gallery.compression_deviation);
  f("wide_probability", gallery.wide_probability);
  f("ratio_scale", gallery.ratio_scale);
  f("cfo_mean_hz", gallery.population_cfo.mean_hz);
  f("cfo_variance", gallery.population_cfo.long_term_variance);
  f("reference_carrier_hz", gallery.reference_carrier_hz);
}

class GalleryReader {
 public:
  GalleryReader(const TensorReader& file, SubModel& model)
      : file_(&file), model_(&model), gallery_(model.trained_state.emplace<Gallery>()) {}

  void read(const Json& description) {
    for_each_scalar(gallery_,
                    [&](const char* name, auto& field) { description.at(name).get_to(field); });
    gallery_.population_cfo.short_term_variance = gallery_.population_cfo.long_term_variance;
    const bool has_impairment_layout = gallery_.layout == FingerprintLayout::kImpairments;
    require(has_impairment_layout ? can_resolve_chains(get_kind(*model_), model_->window)
                                  : gallery_.layout == FingerprintLayout::kDiscriminants,
            fmt::format("gallery.layout is {}, which does not support the input window",
                        static_cast<int>(gallery_.layout)));
    require(
        gallery_.ratio_scale > 0 && gallery_.ratio_scale <= 1,
        fmt::format("gallery.ratio_scale is {}; expected a value in (0, 1]", gallery_.ratio_scale));
    require(gallery_.wide_probability >= 0 && gallery_.wide_probability < 1,
            fmt::format("gallery.wide_probability is {}; expected a value in [0, 1)",
                        gallery_.wide_probability));
    require(gallery_.reference_carrier_hz >= 0 && gallery_.reference_carrier_hz < 1e12,
            fmt::format("gallery.reference_carrier_hz is {}; expected a value in [0, 1e12)",
                        gallery_.reference_carrier_hz));
    gallery_.spaces.resize(has_impairment_layout ? 2 : 1);
    const size_t feature_count = get_feature_count(get_kind(*model_));
    const std::span<const float> projections =
        read_floats("projections", {gallery_.spaces.size(), feature_count, kFingerprintSize});
    for (size_t index = 0; FingerprintSpace & space : gallery_.spaces) {
      const std::span<const float> projection = projections.subspan(
          index++ * feature_count * kFingerprintSize, feature_count * kFingerprintSize);
      space.projection.assign(projection.begin(), projection.end());
    }
    read_rows(gallery_.spaces,
              [](FingerprintSpace& space, auto f) { for_each_space_tensor(space, f); });

    const std::span<const int> owners =
        file_->get_values<int>(get_tensor_name(*model_, "template_owners"));
    for (size_t i = 0; i + 4 <= owners.size(); i += 4) {
      require_stored_range(*file_, "a template's space index", owners[i + 1], 0,
                           std::ssize(gallery_.spaces) - 1);
      require_stored_range(*file_, "a template's frame count", owners[i + 2], 1, (1 << 30) - 1);
      require_stored_range(*file_, "a template's status", owners[i + 3], 0,
                           static_cast<int>(TemplateStatus::kUnreliable));
      gallery_.templates.push_back(
          {owners[i], owners[i + 1], owners[i + 2], static_cast<TemplateStatus>(owners[i + 3])});
    }
    read_rows(gallery_.templates, [](DeviceTemplate& device_template, auto f) {
      for_each_template_tensor(device_template, f);
    });
    validate_device_indices();
  }

  /// Version 2 has one covariance for all devices, 24 values, and no CFOs.
  void migrate_version_2(const Json& description) {
    constexpr size_t kVersion2Size = 24;
    const int value_count = description.at("dimensions");
    const float temperature = description.at("temperature");
    require_stored_range(*file_, "gallery.dimensions", value_count, 1, kVersion2Size);
    require(temperature > 0 && temperature < 1e6F,
            fmt::format("gallery.temperature is {}; expected a value in (0, 1e6)", temperature));
    const bool are_bursts = get_kind(*model_) == FingerprintKind::kBurst;
    const size_t feature_count = get_feature_count(get_kind(*model_));
    const std::span<const float> projection =
        read_floats("projection", {feature_count, kVersion2Size});
    const std::span<const float> within_class_covariance =
        read_floats("spread", {kVersion2Size, kVersion2Size});
    const std::span<const int> owners =
        file_->get_values<int>(get_tensor_name(*model_, "print_owners"));
    const std::span<const float> means = read_floats("prints", {owners.size() / 2, kVersion2Size});
    const std::span<const float> variances = read_floats("print_variances", {owners.size() / 2});

    FingerprintSpace& space = gallery_.spaces.emplace_back(
        FingerprintSpace{std::vector<float>(feature_count * kFingerprintSize)});
    for (size_t row = 0; row < feature_count; ++row)
      std::copy_n(&projection[row * kVersion2Size], value_count,
                  &space.projection[row * kFingerprintSize]);
    std::map<int, int64_t> frame_counts;
    for (size_t i = 0; i < variances.size(); ++i) frame_counts[owners[2 * i]] += owners[2 * i + 1];
    std::vector<FingerprintVector> centers;
    std::vector<DeviceMean> device_means;
    for (size_t i = 0; i < variances.size(); ++i) {
      DeviceTemplate device_template{.device = owners[2 * i],
                                     .frame_count = std::clamp(owners[2 * i + 1], 1, 1 << 29)};
      if (!are_bursts &&
          int64_t{3} * device_template.frame_count < 2 * frame_counts[device_template.device])
        device_template.status = TemplateStatus::kUnconfirmed;
      std::copy_n(&means[i * kVersion2Size], value_count, device_template.posterior.mean.begin());
      for (int k = 0; k < value_count; ++k)
        device_template.posterior.get_variance(k) = std::abs(variances[i]);
      gallery_.templates.push_back(device_template);
      centers.push_back(device_template.posterior.mean);
      device_means.push_back({kSingleChainSpace, device_template.posterior, {}});
    }
    validate_device_indices();
    const std::array priors{
        make_discriminant_priors(*model_, space.projection, value_count, centers)};
    estimate_population(priors, device_means, gallery_);
    for (int i = 0; i < value_count; ++i) {
      const int first = i / kBlockSize * kBlockSize;
      std::copy_n(&within_class_covariance[i * kVersion2Size + first],
                  std::min(kBlockSize, value_count - first), space.session_covariance[i].begin());
    }
    gallery_.ratio_scale = 1 / std::max(temperature, 1.0F);
  }

 private:
  void require(bool condition, const std::string& message) const {
    if (!condition) file_->throw_corrupt_file_error(message);
  }

  std::span<const float> read_floats(const char* name, const TensorShape& shape) const {
    return read_finite_values(*file_, get_tensor_name(*model_, name), shape);
  }

  /// Reads each tensor that `visit` enumerates. Row i of a tensor belongs to `objects[i]`.
  template <class T, class Visit>
  void read_rows(std::vector<T>& objects, Visit visit) const {
    std::map<std::string_view, std::span<const float>> tensors;
    for (T& object : objects) {
      visit(object, [&](const char* name, auto& member, TensorShape shape, bool are_variances) {
        shape.insert(shape.begin(), objects.size());
        if (!tensors.contains(name)) tensors[name] = read_floats(name, shape);
        const std::span<float> row = as_floats(member);
        std::ranges::copy(tensors[name].first(row.size()), row.begin());
        tensors[name] = tensors[name].subspan(row.size());
        if (are_variances && std::ranges::min(row) < 0)
          file_->throw_corrupt_file_error(
              fmt::format("tensor '{}' has a negative variance, {}", name, std::ranges::min(row)));
      });
    }
  }

  void validate_device_indices() const {
    require(!gallery_.templates.empty(), "the gallery has no template");
    std::set<int> devices;
    for (const DeviceTemplate& device_template : gallery_.templates) {
      require_stored_range(*file_, "a template's device index", device_template.device, 0,
                           std::ssize(model_->devices) - 1);
      devices.insert(device_template.device);
    }
    require(devices.size() == model_->devices.size(),
            fmt::format("{} devices have a template; expected all {}", devices.size(),
                        model_->devices.size()));
  }

  const TensorReader* file_;
  SubModel* model_;
  Gallery& gallery_;
};

template <class T, class Visit>
void write_rows(const SubModel& model, const std::vector<T>& objects, Visit visit,
                TensorWriter& writer) {
  std::map<std::string, std::pair<TensorShape, std::vector<float>>> tensors;
  for (const T& object : objects) {
    visit(object, [&](const char* name, const auto& member, const TensorShape& shape,
                      bool /*are_variances*/) {
      tensors[name].first = shape;
      std::ranges::copy(as_floats(member), std::back_inserter(tensors[name].second));
    });
  }
  for (const auto& [name, tensor] : tensors)
    writer.append<float>(get_tensor_name(model, name), tensor.second, tensor.first);
}

}  // namespace

Json describe_gallery(const Gallery& gallery) {
  Json description;
  for_each_scalar(gallery, [&](const char* name, auto field) { description[name] = field; });
  return description;
}

void write_gallery(const SubModel& model, TensorWriter& writer) {
  const Gallery& gallery = get_gallery(model);
  for (const FingerprintSpace& space : gallery.spaces)
    writer.append<float>(get_tensor_name(model, "projections"), space.projection,
                         {space.projection.size() / kFingerprintSize, kFingerprintSize});
  write_rows(
      model, gallery.spaces,
      [](const FingerprintSpace& space, auto f) { for_each_space_tensor(space, f); }, writer);
  write_rows(
      model, gallery.templates,
      [](const DeviceTemplate& device_template, auto f) {
        for_each_template_tensor(device_template, f);
      },
      writer);
  for (const DeviceTemplate& device_template : gallery.templates)
    writer.append<int>(
        get_tensor_name(model, "template_owners"),
        std::array{device_template.device, device_template.space, device_template.frame_count,
                   static_cast<int>(device_template.status)},
        {4});
}

void read_gallery(const TensorReader& file, const Json& description, SubModel& model) {
  const WindowShape& window = model.window;
  if (get_kind(model) == FingerprintKind::kBurst) {
    require_stored_range(file, "the input length", window.get_length(), BurstStatistics::kBins,
                         BurstStatistics::kMaxLength);
  } else if (window.rate_hz != WindowShape{}.rate_hz) {
    file.throw_corrupt_file_error(
        fmt::format("sample_rate_hz is {:g}; expected 20e6 in robust", window.rate_hz));
  } else if (window.preamble < kMinPreambleSamples) {
    file.throw_corrupt_file_error(
        fmt::format("input.preamble is {}; expected at least {} in robust", window.preamble,
                    kMinPreambleSamples));
  } else if (window.padding != 0) {
    file.throw_corrupt_file_error(
        fmt::format("input.padding is {}; expected 0 in robust", window.padding));
  }
  GalleryReader reader(file, model);
  if (file.get_metadata("format_version") == "2") {
    reader.migrate_version_2(description);
  } else {
    reader.read(description);
  }
}

}  // namespace rfprint::robust
