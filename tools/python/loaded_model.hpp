#pragma once

#include <mutex>

#include "rfprint/inference.hpp"
#include "rfprint/model.hpp"
#include "tools/python/binding.hpp"

namespace rfprint::python {

/// An immutable model. Its backend and inference buffers are created on first use, and then reused.
class LoadedModel {
 public:
  LoadedModel(Model model, std::string backend_name)
      : model_(std::move(model)), backend_name_(std::move(backend_name)) {}

  const Model& get_model() const { return model_; }
  const std::string& get_backend_name() const { return backend_name_; }

  /// Returns `function(backend)`, which is called without the GIL and by one thread at a time.
  template <class Function>
  auto call_with_backend(Function function) {
    return call_without_gil([&] {
      const std::lock_guard lock(mutex_);
      if (!backend_) backend_ = make_backend(backend_name_);
      return function(*backend_);
    });
  }

  /// Only a function that call_with_backend() calls may use it.
  VerdictPipeline& get_pipeline() {
    return pipeline_ ? *pipeline_ : pipeline_.emplace(*backend_, model_);
  }

 private:
  Model model_;
  std::string backend_name_;
  std::mutex mutex_;
  std::unique_ptr<Backend> backend_;
  std::optional<VerdictPipeline> pipeline_;
};

using SharedModel = std::shared_ptr<LoadedModel>;

}  // namespace rfprint::python
