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

# ITK's headers stop clang, so g++ compiles the files that include them, with no instrumentation.
find_program(GNU_COMPILER g++ REQUIRED)
set(io ${PROJECT_SOURCE_DIR}/io)
file(GLOB itk_sources CONFIGURE_DEPENDS ${io}/itk_formats.cpp ${io}/dicom*.cpp)
set_source_files_properties(${itk_sources} TARGET_DIRECTORY ingot_io PROPERTIES HEADER_FILE_ONLY ON)
foreach(source ${itk_sources})
  cmake_path(GET source STEM name)
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${GNU_COMPILER} -std=c++20 -fPIC -MD -c ${source} -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.o
            "-I$<JOIN:$<TARGET_PROPERTY:ingot_io,INCLUDE_DIRECTORIES>,;-I>"
    DEPENDS ${source}
    DEPFILE ${name}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND itk_objects ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
endforeach()
add_custom_target(ingot_itk_objects DEPENDS ${itk_objects})
add_dependencies(ingot_io ingot_itk_objects)
target_sources(ingot_io PRIVATE ${itk_objects})
