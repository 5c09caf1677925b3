find_package(benchmark REQUIRED)

ingot_program(ingot_kernel_bench kernel_bench.cpp)
target_link_libraries(ingot_kernel_bench PRIVATE ingot_layers benchmark::benchmark)

find_package(CLI11 REQUIRED)
ingot_program(ingot_all_reduce_bench all_reduce_bench.cpp)
target_link_libraries(ingot_all_reduce_bench PRIVATE ingot_launcher CLI11::CLI11)
