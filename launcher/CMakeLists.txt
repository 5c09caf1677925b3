find_package(CLI11 REQUIRED)

file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
foreach(recipe ${recipes})
  cmake_path(GET recipe STEM name)
  file(READ ${recipe} text)
  string(APPEND recipe_entries "{\"${name}\", R\"yaml(${text})yaml\"},")
endforeach()
configure_file(builtin_recipes.cpp.in builtin_recipes.cpp @ONLY)

add_library(ingot_launcher STATIC
  bench.cpp
  check.cpp
  devices.cpp
  inference.cpp
  recipes.cpp
  run_folder.cpp
  run_report.cpp
  train.cpp
  training_loop.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/builtin_recipes.cpp)
target_link_libraries(ingot_launcher PUBLIC ingot_models)

ingot_program(ingot main.cpp)
target_link_libraries(ingot PRIVATE ingot_launcher CLI11::CLI11)
target_compile_definitions(ingot PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
install(TARGETS ingot)
