find_package(benchmark REQUIRED)

ingot_program(ingot_kernel_bench kernel_bench.cpp)
target_link_libraries(ingot_kernel_bench PRIVATE ingot_layers benchmark::benchmark)
