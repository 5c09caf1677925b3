// Writes the demo's data set into the folder that is its one argument.
#include "io/console.h"
#include "tools/phantoms.h"

int main(int count, char** words) {
  if (count != 2) {
    ingot::print_line("usage: ingot_phantoms FOLDER");
    return 2;
  }
  try {
    ingot::write_phantom_dataset(words[1], 30, 28);
    return 0;
  } catch (const std::exception& error) {
    ingot::print_line(error.what());
    return 1;
  }
}
