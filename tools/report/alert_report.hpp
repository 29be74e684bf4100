#pragma once

#include "rfprint/model.hpp"
#include "tools/report/report.hpp"

namespace rfprint::report {

/// Returns a comparison of an alert's suspect frames with its genuine frames and with the stored
/// fingerprint. Throws Error if `evidence_directory` holds no alert, or `model` is closed-set.
Report make_alert_report(Backend& backend, const Model& model, const Path& evidence_directory);

}  // namespace rfprint::report
