find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED CONFIG)

ingot_sources(sources .)
ingot_program(ingot_kernel_bench ${sources})
target_include_directories(ingot_kernel_bench PRIVATE ${PROJECT_SOURCE_DIR}/api/include)
target_link_libraries(ingot_kernel_bench
  PRIVATE ingot_launcher benchmark::benchmark CLI11::CLI11 Eigen3::Eigen ${CMAKE_DL_LIBS})
ingot_compile_in_batches(ingot_kernel_bench)
# The timed code is in the libraries, so only the loops over whole tensors are worth optimising.
target_compile_options(ingot_kernel_bench PRIVATE -Og)
set_source_files_properties(comparison.cpp reference.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
install(TARGETS ingot_kernel_bench)
