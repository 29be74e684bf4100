#include "runtime/recipes/robust/frame_fusion.hpp"

#include <algorithm>
#include <map>

#include "nn/classical/frame_average.hpp"
#include "nn/classical/template_scorer.hpp"
#include "runtime/recipes/robust/spaces.hpp"

namespace rfprint::robust {
namespace {

class GalleryFusion final : public FrameFusion {
 public:
  GalleryFusion(Backend& cpu_backend, const SubModel& model, std::string device_name)
      : backend_(&cpu_backend), model_(&model), device_name_(std::move(device_name)) {}

  int add(const Fingerprint& fingerprint) override {
    if (fingerprint.is_wide != 0) return 0;
    last_space_ = fingerprint.space;
    FrameAverage& average = averages_[last_space_];
    average.add(get_gallery(*model_).spaces[last_space_], fingerprint);
    return average.get_frame_count();
  }

  float score_mean() override {
    const Gallery& gallery = get_gallery(*model_);
    if (!scorer_) {
      std::vector<DeviceTemplate> templates;
      std::ranges::copy_if(gallery.templates, std::back_inserter(templates),
                           [&](const DeviceTemplate& device_template) {
                             return model_->devices[device_template.device] == device_name_;
                           });
      scorer_.emplace(*backend_, gallery, templates);
    }
    const std::array mean{averages_.at(last_space_).get_fingerprint(gallery.spaces[last_space_])};
    return scorer_->get_best_ratios(mean)[0];
  }

  void reset() override { averages_.clear(); }

 private:
  Backend* backend_;
  const SubModel* model_;
  std::string device_name_;
  std::map<int, FrameAverage> averages_;  ///< By space index.
  int last_space_ = 0;
  std::optional<TemplateScorer> scorer_;  ///< Created by the first score_mean().
};

}  // namespace

std::unique_ptr<FrameFusion> make_gallery_fusion(Backend& cpu_backend, const SubModel& model,
                                                 const std::string& device_name) {
  return std::make_unique<GalleryFusion>(cpu_backend, model, device_name);
}

}  // namespace rfprint::robust
