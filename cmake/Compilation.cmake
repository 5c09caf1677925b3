# How all of Ingot's own code is compiled.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Otherwise CMake pads the RUNPATH with empty entries, which mean the working folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# The kernels ask for -O3 themselves. Elsewhere it only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(Threads REQUIRED)

# Kernels read one buffer as several types. Without errno, sqrtf is one instruction.
set(host_options -Wall -Wextra -Wno-psabi -fno-strict-aliasing -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND host_options -march=${INGOT_MARCH})
endif()

add_library(ingot_options INTERFACE)
target_include_directories(ingot_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(ingot_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:${host_options}>)
# RUNPATH and not RPATH, so that LD_LIBRARY_PATH can put a newer cuDNN first.
target_link_options(ingot_options INTERFACE LINKER:--enable-new-dtags)
target_link_libraries(ingot_options INTERFACE Threads::Threads)

if(INGOT_SANITIZE)
  add_compile_options(-fsanitize=${INGOT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${INGOT_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

if(INGOT_UNET_ONLY)
  target_compile_definitions(ingot_options INTERFACE INGOT_UNET_ONLY)
endif()

# Removes from the list `variable` what only the other families use, if they are not built.
function(ingot_drop_unused_families variable)
  if(INGOT_UNET_ONLY)
    set(others "deepigeos|phtrans|star|monouni|diffusion|attention|detection|landmarks|faces")
    list(FILTER ${variable} EXCLUDE REGEX "(^|/)((${others})/(.*\\.cpp)|swin.cpp|cbam.cpp)$")
    set(${variable} ${${variable}} PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the .cpp files under the given folders.
function(ingot_sources result)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  list(TRANSFORM sources REPLACE "^\\./" "")
  ingot_drop_unused_families(sources)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Most of a file's time goes on headers, so a unity build halves the build and the lint. Each folder
# is one batch, so that an edit recompiles little beyond its own folder.
function(ingot_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${INGOT_BATCHES} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# A program looks for the CUDA plug-in in the library folder beside its own.
function(ingot_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../lib")
  if(TARGET ingot_cuda)
    add_dependencies(${name} ingot_cuda)
  endif()
endfunction()
