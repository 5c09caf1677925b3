// Each throws InputError for what the user can put right, and another exception for the rest.
#pragma once

#include "launcher/arguments.h"

namespace ingot {

void train(const Arguments& arguments);
void predict(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void export_model(const Arguments& arguments);
void check(const Arguments& arguments);
void bench(const Arguments& arguments);

}  // namespace ingot
