#pragma once

#include "kernels/ops/ofdm/tables.hpp"

namespace rfprint::ofdm {

/// Returns the tables of the OFDM receiver's operations, in host memory.
const ReceiverTables& get_receiver_tables();

}  // namespace rfprint::ofdm
