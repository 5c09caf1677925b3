ingot_sources(sources .)
add_library(ingot_layers STATIC ${sources})
target_link_libraries(ingot_layers PUBLIC ingot_engine)
ingot_compile_in_batches(ingot_layers)
