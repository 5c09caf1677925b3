// Writes a table of results as text. A table is a JSON array of flat objects that share their keys.
#pragma once

#include "io/documents.h"

namespace ingot {

// Formats a value for people: a real number to four decimals, and an undefined one as "none".
std::string cell_text(const Json& value);

// Aligns the columns, for a terminal.
std::string to_aligned_text(const Json& rows);

// Writes RFC 4180 CSV. Numbers keep all their digits, and an undefined one is an empty cell. Text
// that a spreadsheet would take for a formula gets an apostrophe before it.
std::string to_csv_text(const Json& rows);

}  // namespace ingot
