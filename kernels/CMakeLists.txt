find_package(Eigen3 3.4 REQUIRED NO_MODULE)

# These instantiate the portable kernels, and every back end compiles them for itself.
file(GLOB_RECURSE INGOT_KERNEL_SOURCES CONFIGURE_DEPENDS register.cpp)
set(INGOT_KERNEL_SOURCES ${INGOT_KERNEL_SOURCES} PARENT_SCOPE)

ingot_sources(cpu_sources core cpu)
add_library(ingot_kernels STATIC ${cpu_sources} ${INGOT_KERNEL_SOURCES})
target_link_libraries(ingot_kernels PUBLIC ingot_options PRIVATE Eigen3::Eigen ${CMAKE_DL_LIBS})
target_compile_options(ingot_kernels PRIVATE $<$<CONFIG:Release>:-O3> -ffp-contract=fast)
if(INGOT_SANITIZE STREQUAL thread)
  target_compile_options(ingot_kernels PRIVATE -O2) # whole runs must get through
endif()

if(INGOT_HAS_CUDA)
  add_subdirectory(cuda)
endif()
