find_package(CLI11 REQUIRED)

ingot_program(ingot_all_reduce_bench all_reduce_bench.cpp)
target_link_libraries(ingot_all_reduce_bench PRIVATE ingot_launcher CLI11::CLI11)
target_compile_options(ingot_all_reduce_bench PRIVATE -O0) # the timed code is in the libraries

ingot_program(ingot_prediction_bench prediction_bench.cpp)
find_package(nlohmann_json REQUIRED)
target_link_libraries(ingot_prediction_bench PRIVATE Ingot::ingot CLI11::CLI11 nlohmann_json::nlohmann_json)
# It only waits for the library, and its parsers take long to optimise.
target_compile_options(ingot_prediction_bench PRIVATE -O0)
