# Both the plug-in and the tests' emulated GPU are made of these.
add_library(ingot_cuda_host OBJECT
  conv/cublas_plans.cpp conv/cudnn_plans.cpp conv/planner.cpp cuda_device.cpp runtime.cpp)
ingot_compile_in_batches(ingot_cuda_host)
target_link_libraries(ingot_cuda_host PUBLIC ingot_options)
target_compile_definitions(ingot_cuda_host PUBLIC INGOT_CUDA_SOURCE)
target_include_directories(ingot_cuda_host SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})

if(INGOT_HAS_NCCL)
  target_sources(ingot_cuda_host PRIVATE nccl_communicator.cpp)
  target_include_directories(ingot_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
else()
  target_sources(ingot_cuda_host PRIVATE no_nccl.cpp)
endif()

if(INGOT_SANITIZE)
  return()
endif()

# wgmma exists in this one target, and in no PTX that a later card could compile.
add_library(ingot_cuda_hopper OBJECT conv/hopper/plan.cu)
set_target_properties(ingot_cuda_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(ingot_cuda_hopper PRIVATE --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a)
target_link_libraries(ingot_cuda_hopper PRIVATE ingot_cuda_host)

add_library(ingot_cuda MODULE ${INGOT_KERNEL_SOURCES} own_kernels.cu conv/thin/plan.cu conv/trial/trial.cu)
set_source_files_properties(${INGOT_KERNEL_SOURCES} PROPERTIES LANGUAGE CUDA)
# clang-tidy cannot take nvcc's flags, and checks these sources as the emulated GPU compiles them.
set_target_properties(ingot_cuda ingot_cuda_hopper PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(ingot_cuda PRIVATE ingot_cuda_host ingot_cuda_hopper ${CUDNN_LIBRARY} ${CUBLASLT_LIBRARY}
                                         $<$<BOOL:${INGOT_HAS_NCCL}>:${NCCL_LIBRARY}>)
target_compile_options(ingot_cuda PRIVATE --expt-relaxed-constexpr)
target_link_options(ingot_cuda PRIVATE LINKER:--no-undefined)
install(TARGETS ingot_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
