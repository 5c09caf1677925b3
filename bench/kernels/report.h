// Runs the rows through Google Benchmark, and reports them as a table, as JSON and as a chart.
#pragma once

#include "bench/kernels/rows.h"

namespace ingot::bench {

// Runs the rows that Google Benchmark's flags choose, and returns how many those are. With
// `step_seconds`, the report ends with what the rows mean for that step.
size_t run_and_report(Rows& rows, std::optional<double> step_seconds, bool has_json_file);

// Returns an SVG of the rows that were timed.
std::string roofline_chart(const Rows& rows);

}  // namespace ingot::bench
