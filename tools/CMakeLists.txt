add_library(ingot_tools STATIC phantoms.cpp)
target_link_libraries(ingot_tools PUBLIC ingot_io)

add_executable(ingot_phantoms make_phantoms.cpp)
target_link_libraries(ingot_phantoms PRIVATE ingot_tools)
