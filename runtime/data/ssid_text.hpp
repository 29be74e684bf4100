// The text form of an SSID, which consists of arbitrary bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rfprint {

/// Returns valid UTF-8 without control characters, from which parse_ssid() recovers `bytes`. A
/// backslash is doubled, and each byte of a control character or of invalid UTF-8 becomes \xNN.
std::string format_ssid(std::string_view bytes);

/// Like format_ssid(), but also escapes what a roster's reader would trim, and a first character
/// that would make a spreadsheet evaluate the cell. It adds no CSV quotes.
std::string format_ssid_cell(std::string_view bytes);

/// Returns the bytes of `text`, or nullopt if a backslash is followed by neither a backslash nor
/// x and two hexadecimal digits.
std::optional<std::string> parse_ssid(std::string_view text);

}  // namespace rfprint
