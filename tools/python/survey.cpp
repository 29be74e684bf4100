// The binding of Surveyor.
#include "runtime/data/packet_view.hpp"
#include "runtime/survey/survey_output.hpp"
#include "tools/python/binding.hpp"

namespace rfprint::python {

void bind_survey(nb::module_& module) {
  module.def("survey", [](const PacketView& packets, const std::string& backend_name) {
    return call_without_gil([&] {
      Surveyor surveyor;
      packets.feed(surveyor);
      const SurveyResult result = surveyor.find_radios(*make_backend(backend_name));
      Json description = make_survey_json(result);
      for (size_t i = 0; i < result.radios.size(); ++i)
        description["radios"][i]["packets"] = result.radios[i].packet_indices;
      description["roster"] = format_draft_roster(result);
      return serialize_json(description);
    });
  });
}

}  // namespace rfprint::python
