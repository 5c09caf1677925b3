find_package(Eigen3 3.4 REQUIRED NO_MODULE)

add_library(ingot_kernels STATIC
  cpu/control_groups.cpp
  cpu/cpu_device.cpp
  cpu/direct_convolution.cpp
  cpu/direct_filter_grad.cpp
  cpu/pointwise_convolution.cpp
  cpu/thread_pool.cpp
  plugin.cpp)
target_link_libraries(ingot_kernels PUBLIC ingot_options PRIVATE Eigen3::Eigen ${CMAKE_DL_LIBS})
target_compile_options(ingot_kernels PRIVATE $<$<CONFIG:Release>:-O3> -ffp-contract=fast)
if(INGOT_SANITIZE STREQUAL thread)
  target_compile_options(ingot_kernels PRIVATE -O2) # whole runs must get through
endif()

if(NOT INGOT_HAS_CUDA)
  return()
endif()

# Both the plug-in and the tests' emulated GPU are made of these.
add_library(ingot_cuda_host OBJECT
  cuda/convolution_planner.cpp
  cuda/cublas_plans.cpp
  cuda/cuda_device.cpp
  cuda/cudnn_plans.cpp
  cuda/runtime.cpp)
ingot_compile_in_batches(ingot_cuda_host)
target_link_libraries(ingot_cuda_host PUBLIC ingot_options)
target_compile_definitions(ingot_cuda_host PUBLIC INGOT_CUDA_SOURCE)
target_include_directories(ingot_cuda_host SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})

if(INGOT_HAS_NCCL)
  target_sources(ingot_cuda_host PRIVATE cuda/nccl_communicator.cpp)
  target_include_directories(ingot_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
else()
  target_sources(ingot_cuda_host PRIVATE cuda/no_nccl.cpp)
endif()

if(NOT INGOT_SANITIZE)
  # wgmma exists in this one target, and in no PTX that a later card could compile.
  add_library(ingot_cuda_hopper OBJECT cuda/hopper/plan.cu)
  set_target_properties(ingot_cuda_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(ingot_cuda_hopper PRIVATE --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a)
  target_link_libraries(ingot_cuda_hopper PRIVATE ingot_cuda_host)

  add_library(ingot_cuda MODULE cuda/own_kernels.cu cuda/thin/plan.cu cuda/trial/trial.cu)
  target_link_libraries(ingot_cuda PRIVATE ingot_cuda_host ingot_cuda_hopper ${CUDNN_LIBRARY} ${CUBLASLT_LIBRARY}
                                           $<$<BOOL:${INGOT_HAS_NCCL}>:${NCCL_LIBRARY}>)
  target_compile_options(ingot_cuda PRIVATE --expt-relaxed-constexpr)
  target_link_options(ingot_cuda PRIVATE LINKER:--no-undefined)
  install(TARGETS ingot_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
