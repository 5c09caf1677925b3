# Sets INGOT_HAS_CUDA, and with it CUDNN_INCLUDE_DIR, CUDNN_LIBRARY and CUBLASLT_LIBRARY; and
# INGOT_HAS_NCCL, with NCCL_INCLUDE_DIR and NCCL_LIBRARY.
set(INGOT_HAS_CUDA OFF)
if(NOT INGOT_CUDA)
  return()
endif()

find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(CMAKE_CUDA_COMPILER)
  # NVIDIA's Python packages hold libraries only under their versioned names.
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH bin)
  set(roots ${CUDNN_ROOT} ${bin}/.. ${bin}/../../cudnn ${NCCL_ROOT} ${bin}/../../nccl)
  find_path(CUDA_INCLUDE_DIR cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${roots} PATH_SUFFIXES include)
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${roots} PATH_SUFFIXES lib64 lib)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${roots} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${roots} PATH_SUFFIXES lib64 lib)
  find_library(CUBLASLT_LIBRARY NAMES cublasLt libcublasLt.so.13 libcublasLt.so.12
               HINTS ${roots} PATH_SUFFIXES lib64 lib)
endif()

if(NOT (CMAKE_CUDA_COMPILER AND CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY
        AND CUBLASLT_LIBRARY))
  set(missing "nvcc, cuBLASLt or cuDNN 9 was not found (set CUDA_HOME or CUDNN_ROOT)")
  if(INGOT_CUDA STREQUAL AUTO)
    message(STATUS "Building for the CPU alone: ${missing}")
    return()
  endif()
  message(FATAL_ERROR "INGOT_CUDA is on, but ${missing}")
endif()

set(INGOT_HAS_CUDA ON)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(INGOT_HAS_NCCL ON)
else()
  message(WARNING "NCCL was not found (set NCCL_ROOT), so several GPUs will need run.transport=host")
endif()
# Sanitized builds only emulate the GPU, and need just the headers.
if(NOT INGOT_SANITIZE)
  # Ampere's code also runs on Ada, and later cards compile Hopper's PTX.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile for")
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  # Debian 12 has CMake 3.25.1, and CMake knows this flag only from 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
endif()
