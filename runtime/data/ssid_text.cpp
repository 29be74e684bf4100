#include "runtime/data/ssid_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "io/control_characters.hpp"

namespace rfprint {
namespace {

std::string escape_ssid(std::string_view bytes, bool is_cell) {
  std::string text;
  for (size_t offset = 0; offset < bytes.size();) {
    const int length = std::max(std::countl_one(static_cast<uint8_t>(bytes[offset])), 1);
    const std::string_view character = bytes.substr(offset, length);
    const bool is_first = offset == 0;
    const bool is_outermost = is_first || offset + character.size() == bytes.size();
    const bool is_unsafe_in_cell =
        (is_outermost && (character == " " || character == "\u00A0")) ||
        (is_first && std::string_view("=+-@").find(character) != std::string_view::npos);
    if ((is_cell && is_unsafe_in_cell) || escape_control_characters(character) != character) {
      // The character's other bytes are then invalid UTF-8, and are escaped in turn.
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes[offset++]));
    } else {
      text += character == "\\" ? "\\\\" : character;
      offset += character.size();
    }
  }
  return text;
}

}  // namespace

std::string format_ssid(std::string_view bytes) { return escape_ssid(bytes, /*is_cell=*/false); }

std::string format_ssid_cell(std::string_view bytes) {
  return escape_ssid(bytes, /*is_cell=*/true);
}

std::optional<std::string> parse_ssid(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    if (text.starts_with("\\x") && text.size() >= 4) {
      uint8_t byte = 0;
      if (std::from_chars(&text[2], text.data() + 4, byte, 16).ptr != text.data() + 4)
        return std::nullopt;
      bytes += static_cast<char>(byte);
      text.remove_prefix(4);
    } else if (text[0] != '\\' || text.starts_with("\\\\")) {
      bytes += text[0];
      text.remove_prefix(text[0] == '\\' ? 2 : 1);
    } else {
      return std::nullopt;
    }
  }
  return bytes;
}

}  // namespace rfprint
