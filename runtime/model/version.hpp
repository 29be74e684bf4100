#pragma once

#include <string_view>

namespace rfprint {

/// Returns the library's version, such as "0.4.0".
std::string_view get_version();

}  // namespace rfprint
