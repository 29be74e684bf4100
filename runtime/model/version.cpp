#include "runtime/model/version.hpp"

namespace rfprint {

std::string_view get_version() { return RFPRINT_VERSION; }

}  // namespace rfprint
