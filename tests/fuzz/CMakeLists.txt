add_library(ingot_fuzz_targets OBJECT EXCLUDE_FROM_ALL main.cpp parsers.cpp)
find_package(ZLIB REQUIRED)
target_link_libraries(ingot_fuzz_targets PUBLIC ingot_launcher ZLIB::ZLIB)
# Other builds only list these sources, for clang-tidy.
if(NOT INGOT_FUZZ)
  return()
endif()

add_executable(ingot_fuzz)
target_link_libraries(ingot_fuzz PRIVATE ingot_fuzz_targets)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)
foreach(library ingot_io ingot_models ingot_launcher)
  target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
# Most of a fuzzer's time is spent here. Elsewhere, optimising would only slow the build.
target_compile_options(ingot_io PRIVATE -O1)

# ITK's headers stop clang, so g++ compiles the file that includes them, with no instrumentation.
find_program(GNU_COMPILER g++ REQUIRED)
set(itk_source ${PROJECT_SOURCE_DIR}/io/volume/itk_formats.cpp)
set(itk_object ${CMAKE_CURRENT_BINARY_DIR}/itk_formats.o)
set_source_files_properties(${itk_source} TARGET_DIRECTORY ingot_io PROPERTIES HEADER_FILE_ONLY ON)
add_custom_command(OUTPUT ${itk_object}
  COMMAND ${GNU_COMPILER} -std=c++20 -fPIC -MD -c ${itk_source} -o ${itk_object}
          "-I$<JOIN:$<TARGET_PROPERTY:ingot_io,INCLUDE_DIRECTORIES>,;-I>"
  DEPENDS ${itk_source}
  DEPFILE itk_formats.d
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(ingot_itk_object DEPENDS ${itk_object})
add_dependencies(ingot_io ingot_itk_object)
target_sources(ingot_io PRIVATE ${itk_object})
