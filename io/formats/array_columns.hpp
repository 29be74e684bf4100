// The metadata columns that accompany the bursts in a file of named arrays.
#pragma once

#include "io/column_table.hpp"
#include "io/formats/array_file.hpp"

namespace rfprint {

/// Returns a column for each array that satisfies `is_candidate`, has one number or string for each
/// of `row_count` bursts or one for all, and is in the group of the array `samples_name`, below it
/// or above it. An array that cannot be loaded is skipped, with a message in `warnings`.
ColumnTable load_array_columns(const ArrayFile& file, const std::string& samples_name,
                               size_t row_count, const ArrayFile::Predicate& is_candidate,
                               std::vector<std::string>& warnings);

}  // namespace rfprint
