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
  failure.cpp
  inference.cpp
  prediction_jobs.cpp
  processes.cpp
  ranks.cpp
  recipes.cpp
  run_folder.cpp
  run_report.cpp
  train.cpp
  training_loop.cpp
  upstream_words.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/builtin_recipes.cpp)
target_link_libraries(ingot_launcher PUBLIC ingot_models PRIVATE ${CMAKE_DL_LIBS})
ingot_compile_in_batches(ingot_launcher)
target_compile_definitions(ingot_launcher PUBLIC INGOT_VERSION="${PROJECT_VERSION}")

ingot_program(ingot main.cpp)
target_link_libraries(ingot PRIVATE ingot_launcher CLI11::CLI11)
install(TARGETS ingot)

# A plug-in, so that a run without mpirun needs no MPI.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(ingot_mpi MODULE mpi/mpi_processes.cpp)
  target_link_libraries(ingot_mpi PRIVATE ingot_options MPI::MPI_C)
  target_compile_definitions(ingot_mpi PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(ingot_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(ingot ingot_mpi)
  install(TARGETS ingot_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
