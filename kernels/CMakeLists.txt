# These instantiate the portable kernels, and every back end compiles them for itself.
file(GLOB_RECURSE INGOT_KERNEL_SOURCES CONFIGURE_DEPENDS register.cpp)
ingot_drop_unused_families(INGOT_KERNEL_SOURCES)
set(INGOT_KERNEL_SOURCES ${INGOT_KERNEL_SOURCES} PARENT_SCOPE)

ingot_sources(cpu_sources core cpu)
add_library(ingot_kernels STATIC ${cpu_sources} ${INGOT_KERNEL_SOURCES})
target_link_libraries(ingot_kernels PUBLIC ingot_options PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(ingot_kernels PRIVATE $<$<CONFIG:Release,Demo>:-O3> -ffp-contract=fast)
# GCC would turn each copy of a few packs into a call of memcpy.
set_source_files_properties(cpu/conv/operands.cpp cpu/conv/result_writer.cpp PROPERTIES
                            COMPILE_OPTIONS -fno-builtin)
if(INGOT_SANITIZE STREQUAL thread)
  target_compile_options(ingot_kernels PRIVATE -O2) # whole runs must get through
endif()

if(INGOT_HAS_CUDA)
  add_subdirectory(cuda)
endif()
