find_package(fmt REQUIRED)

ingot_sources(sources .)
add_library(ingot_engine STATIC ${sources})
target_link_libraries(ingot_engine PUBLIC ingot_kernels fmt::fmt)
ingot_compile_in_batches(ingot_engine)
