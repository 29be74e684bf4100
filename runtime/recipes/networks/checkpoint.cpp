#include "runtime/recipes/networks/checkpoint.hpp"

#include <fmt/format.h>

#include "runtime/data/file_format.hpp"
#include "runtime/model/model_file.hpp"
#include "runtime/model/version.hpp"
#include "runtime/recipes/networks/network_model.hpp"

namespace rfprint::networks {
namespace {

template <class T>
std::vector<T> read_vector(const TensorReader& file, const char* name, size_t expected_size) {
  const std::span<const T> values = file.get_values<T>(name);
  if (values.size() != expected_size) {
    file.throw_corrupt_file_error(fmt::format("tensor '{}' has {} elements; expected {}", name,
                                              values.size(), expected_size));
  }
  return {values.begin(), values.end()};
}

}  // namespace

void save_checkpoint(const Checkpoint& checkpoint, const Path& path) {
  const std::span<const SubModel> parts(&checkpoint.model, 1);
  TensorWriter writer(path);
  writer.append<uint64_t>("data_digest", std::array{checkpoint.data_digest});
  write_model_tensors(parts, writer);
  writer.append<float>("first_moments", checkpoint.trainer_state.first_moments);
  writer.append<float>("second_moments", checkpoint.trainer_state.second_moments);
  writer.append<int>("steps", std::array{checkpoint.trainer_state.step_count});
  commit_tensor_file(writer, kCheckpointFormat,
                     serialize_model_description(parts, {}, get_version()));
}

Checkpoint load_checkpoint(const Path& path) {
  const TensorReader file = open_tensor_file(path, kCheckpointFormat);
  const SubModel model = read_model(file).parts[0];
  const Parameters& parameters = get_parameters(model);
  return {model,
          {parameters, read_vector<float>(file, "first_moments", parameters.size()),
           read_vector<float>(file, "second_moments", parameters.size()),
           read_vector<int>(file, "steps", 1)[0]},
          read_vector<uint64_t>(file, "data_digest", 1)[0]};
}

}  // namespace rfprint::networks
