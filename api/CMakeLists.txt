add_library(ingot_library SHARED boundary.cpp device_context.cpp ingot.cpp open_model.cpp photographs.cpp volumes.cpp)
add_library(Ingot::ingot ALIAS ingot_library)
target_include_directories(ingot_library PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ingot_library PRIVATE ingot_predictors)
ingot_compile_in_batches(ingot_library)

# Hidden visibility alone would still export the standard library's templates.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ingot_library PRIVATE
  LINKER:--version-script=${exports},--no-undefined,--as-needed)
set_target_properties(ingot_library PROPERTIES
  OUTPUT_NAME ingot EXPORT_NAME ingot VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
  INSTALL_RPATH "$ORIGIN")  # where it looks for the plug-in
if(TARGET ingot_cuda)
  add_dependencies(ingot_library ingot_cuda)
endif()

install(TARGETS ingot_library EXPORT IngotTargets)
install(DIRECTORY include/ TYPE INCLUDE)
