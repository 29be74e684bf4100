#include "runtime/ops/call_scope.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace rfprint::ops {

CallScope::CallScope(Backend& backend, const char* call_name)
    : backend_(&backend), call_name_(call_name) {
  backend.push_range(call_name);
}

CallScope::~CallScope() { backend_->pop_range(); }

void CallScope::throw_error(std::string_view message) const {
  throw Error(fmt::format("{}: {}", call_name_, message));
}

void CallScope::check_range(const char* name, int64_t value, int64_t min, int64_t max) const {
  if (value < min || value > max)
    throw_error(fmt::format("{} is {}; expected {} to {}", name, value, min, max));
}

void CallScope::check_element_count(const char* name, const Shape& shape) const {
  const int64_t count = shape.get_element_count();
  if (count < 1 || count > kMaxElementCount) {
    throw_error(fmt::format("{} has shape {} with {} elements; expected 1 to {}", name,
                            to_string(shape), count, kMaxElementCount));
  }
}

void CallScope::check_axes(const char* name, const Shape& shape,
                           std::initializer_list<const char*> axis_names) const {
  if (shape.get_rank() != std::ssize(axis_names)) {
    throw_error(fmt::format("{} has shape {}; expected ({})", name, to_string(shape),
                            fmt::join(axis_names.begin(), axis_names.end(), ", ")));
  }
  check_element_count(name, shape);
}

std::array<int, 3> CallScope::check_channel_shape(const char* name, const Shape& shape) const {
  if (shape.get_rank() < 2) {
    throw_error(fmt::format("{} has shape {}; expected (batch_size, channel_count, ...)", name,
                            to_string(shape)));
  }
  check_element_count(name, shape);
  return {static_cast<int>(shape[0]), static_cast<int>(shape[1]),
          static_cast<int>(shape.get_element_count() / (shape[0] * shape[1]))};
}

void* CallScope::check_workspace(const char* name, Workspace workspace, size_t required_bytes,
                                 size_t alignment) {
  if (workspace.size_bytes < required_bytes) {
    throw_error(fmt::format("{} has {} bytes; expected at least {}", name, workspace.size_bytes,
                            required_bytes));
  }
  check_memory({name, workspace.data, required_bytes, true}, alignment);
  return workspace.data;
}

void CallScope::check_shape(const char* name, const Shape& shape,
                            const Shape& expected_shape) const {
  if (shape != expected_shape) {
    throw_error(fmt::format("{} has shape {}; expected {}", name, to_string(shape),
                            to_string(expected_shape)));
  }
  check_element_count(name, shape);
}

void CallScope::check_memory(const Region& region, size_t alignment) {
  const auto address = reinterpret_cast<uintptr_t>(region.data);
  if (address == 0) throw_error(fmt::format("{} is a null pointer", region.name));
  if (address % alignment != 0) {
    throw_error(fmt::format("{} is at address {}; expected a multiple of {}", region.name,
                            region.data, alignment));
  }
  if (!backend_->can_access(region.data)) {
    throw_error(fmt::format(
        "{} is at address {}, which {} cannot access; expected memory allocated on that GPU",
        region.name, region.data, backend_->description()));
  }
  for (const Region& other : std::span(regions_).first(region_count_)) {
    const auto other_address = reinterpret_cast<uintptr_t>(other.data);
    if ((region.is_output || other.is_output) && address < other_address + other.size_bytes &&
        other_address < address + region.size_bytes) {
      throw_error(fmt::format("{} overlaps {}; outputs and workspaces need separate memory",
                              region.name, other.name));
    }
  }
  regions_.at(region_count_++) = region;
}

}  // namespace rfprint::ops
