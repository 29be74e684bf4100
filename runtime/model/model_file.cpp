#include "runtime/model/model_file.hpp"

#include "runtime/data/file_format.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

std::string get_description_key(Family family) { return std::string(get_family_name(family)); }

}  // namespace

void write_model_tensors(std::span<const SubModel> parts, TensorWriter& writer) {
  for (const SubModel& part : parts)
    writer.append<uint64_t>(get_tensor_name(part, "training_digests"), part.training_digests);
  for (const SubModel& part : parts) get_recipe(part).save(part, writer);
}

std::string serialize_model_description(std::span<const SubModel> parts, const Roster& roster,
                                        std::string_view version) {
  Json description;
  for (const SubModel& part : parts)
    description[get_description_key(part.family)] = to_json_description(part);
  description["roster"] = to_json_description(roster);
  if (!version.empty()) description["rfprint_version"] = version;
  return serialize_json(description);
}

Model read_model(const TensorReader& file) {
  const std::string_view text = file.get_text(kDescriptionTensor);
  Model model;
  Json description;
  try {
    description = Json::parse(text);
    if (description.contains("roster")) model.roster = parse_roster(description.at("roster"));
    model.version = description.value("rfprint_version", "");
    for (const Family family : kFamilies) {
      const auto entry = description.find(get_description_key(family));
      if (entry != description.end()) model.parts.push_back(parse_sub_model(family, *entry));
    }
  } catch (const std::exception& error) {
    file.throw_corrupt_file_error(error.what());
  }
  if (model.parts.empty()) file.throw_corrupt_file_error("the description has no sub-model");
  for (SubModel& part : model.parts) {
    try {
      get_recipe(part).load(file, description[get_description_key(part.family)], part);
    } catch (const Json::exception& error) {
      file.throw_corrupt_file_error(error.what());
    }
    const std::span<const uint64_t> digests =
        file.get_values<uint64_t>(get_tensor_name(part, "training_digests"));
    part.training_digests.assign(digests.begin(), digests.end());
  }
  return model;
}

void write_model(const Model& model, TensorWriter& writer) {
  write_model_tensors(model.parts, writer);
  commit_tensor_file(writer, kModelFormat,
                     serialize_model_description(model.parts, model.roster, model.version));
}

void save_model(const Model& model, const Path& path) {
  TensorWriter writer(path);
  write_model(model, writer);
}

Model load_model(const Path& path) { return read_model(open_tensor_file(path, kModelFormat)); }

}  // namespace rfprint
