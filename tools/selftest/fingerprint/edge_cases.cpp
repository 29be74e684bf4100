#include "kernels/ops/fingerprint/payload.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {

std::vector<OpTestCase> make_fingerprint_edge_cases() {
  std::vector<OpTestCase> cases;
  for (int chain_count = 1; chain_count <= kMaxChains; ++chain_count) {
    cases.insert(cases.end(),
                 {make_fit_impairments_case({false, chain_count, 0}, {}, 2),
                  make_fit_impairments_case({false, chain_count, 21}, {}, 2),
                  make_fit_impairments_case({true, chain_count, chain_count == 2 ? 0 : 64},
                                            {.preamble = 1120}, 1)});
  }
  cases.insert(
      cases.end(),
      {make_fit_impairments_case({.chain_count = 2, .symbol_count = 11}, {}, 1, false),
       make_fit_impairments_case({}, {.transient = 5, .preamble = 258}, 1),
       make_fit_impairments_case(
           {}, {.transient = 0, .preamble = 241, .row_basis = RowBasis::kUnequalized}, 2),
       make_fit_impairments_case(
           {.has_echo = false},
           {.transient = 0, .preamble = 256, .row_basis = RowBasis::kEqualized}, 2),
       make_accumulate_payload_case({.chain_count = 2, .symbol_count = 13}, 3),
       make_accumulate_payload_case({.symbol_count = AccumulateOfdmPayload::kMaxSymbols}, 1),
       make_accumulate_payload_case({.symbol_count = 11, .is_data_known = false}, 1),
       make_accumulate_payload_case({.is_dsss = true, .symbol_count = 64}, 3),
       make_accumulate_payload_case({.is_dsss = true, .chain_count = 2, .symbol_count = 304}, 1),
       make_accumulate_payload_case(
           {.is_dsss = true, .symbol_count = 304, .barker_symbol_count = 72}, 2),
       make_project_estimates_case(5, 2), make_project_estimates_case(2, 1),
       make_project_bursts_case(3, 37),
       make_score_templates_case(5, ScoreTemplates::kChunkTiles + 3, 2, kMaxBlocks),
       make_score_templates_case(2, 1, ScoreTemplates::kChunkTiles + 1, 1)});
  for (int rate_index = 0; rate_index < 2 * AccumulateOfdmPayload::kFirstHtRate; ++rate_index)
    cases.push_back(make_accumulate_payload_case(
        {.symbol_count = 7 + rate_index % 3, .rate_index = rate_index}, 1));
  cases.insert(
      cases.end(),
      {make_gather_cuts_case(SampleEncoding::kFloat32, false),
       make_gather_cuts_case(SampleEncoding::kInt16, true),
       make_gather_cuts_case(SampleEncoding::kInt8, false),
       make_gather_cuts_case(SampleEncoding::kUint8, true), make_extract_windows_case({}, 20e6),
       make_extract_windows_case({.transient = 5, .preamble = 201, .padding = 9}, 61.44e6),
       make_score_devices_case(100, 3), make_score_devices_case(21, 45)});
  return cases;
}

}  // namespace rfprint::selftest
