# Sets INGOT_HAS_CUDA, and with it CUDNN_INCLUDE_DIR, CUDNN_LIBRARY and CUBLASLT_LIBRARY; and
# INGOT_HAS_NCCL, with NCCL_INCLUDE_DIR and NCCL_LIBRARY.
set(INGOT_HAS_CUDA OFF)
if(NOT INGOT_CUDA)
  return()
endif()

# Versions 9.8 to 9.14 can miscompute 3D convolutions, so the program refuses them. It is better to
# say so before the build, and to go on to a later one if there is one.
function(ingot_check_cudnn usable folder)
  file(STRINGS ${folder}/cudnn_version.h lines REGEX "^#define CUDNN_(MAJOR|MINOR) ")
  list(TRANSFORM lines REPLACE "[^0-9]" "")
  list(JOIN lines . version)
  if(version VERSION_LESS 9.15)
    set_property(GLOBAL PROPERTY INGOT_OLD_CUDNN "the cuDNN in ${folder} is ${version}")
    set(${usable} FALSE PARENT_SCOPE)
  endif()
endfunction()

# For INGOT_GPUS if it lists any, and this toolkit knows them all. Otherwise for every card.
function(ingot_cuda_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE codes)
  string(REGEX MATCHALL "[0-9]+" known "${codes}")
  set(unknown ${INGOT_GPUS})
  list(REMOVE_ITEM unknown ${known})
  if(INGOT_GPUS AND NOT unknown)
    set(${result} ${INGOT_GPUS} PARENT_SCOPE)
    return()
  endif()
  # Ampere's code also runs on Ada. A card that has no code here compiles Hopper's PTX.
  set(all 75-real 80-real 90)
  if(120 IN_LIST known) # Blackwell, from CUDA 12.8 on
    list(APPEND all 100-real 120-real)
  endif()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(CMAKE_CUDA_COMPILER)
  # NVIDIA's Python packages hold libraries only under their versioned names.
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH bin)
  set(roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${bin}/.. ${bin}/../../cudnn
            ${NCCL_ROOT} $ENV{NCCL_ROOT} ${bin}/../../nccl)
  find_path(CUDA_INCLUDE_DIR cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
  find_path(CUDNN_INCLUDE_DIR cudnn_version.h HINTS ${roots} PATH_SUFFIXES include
            VALIDATOR ingot_check_cudnn)
  if(CUDNN_INCLUDE_DIR)
    find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR HINTS ${CUDNN_INCLUDE_DIR}/..
                 PATH_SUFFIXES lib64 lib)
  endif()
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${roots} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${roots} PATH_SUFFIXES lib64 lib)
  find_library(CUBLASLT_LIBRARY NAMES cublasLt libcublasLt.so.13 libcublasLt.so.12
               HINTS ${roots} PATH_SUFFIXES lib64 lib)
endif()

if(NOT (CMAKE_CUDA_COMPILER AND CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY
        AND CUBLASLT_LIBRARY))
  set(missing "nvcc, cuBLASLt or cuDNN 9 was not found (set CUDA_HOME or CUDNN_ROOT)")
  set(level STATUS)
  get_property(old_cudnn GLOBAL PROPERTY INGOT_OLD_CUDNN)
  if(old_cudnn AND NOT CUDNN_INCLUDE_DIR)
    set(missing "${old_cudnn}, and Ingot needs 9.15 or later (set CUDNN_ROOT to one)")
    set(level WARNING)
  endif()
  if(INGOT_CUDA STREQUAL AUTO)
    message(${level} "Building for the CPU alone: ${missing}")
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
  if(NOT CMAKE_CUDA_ARCHITECTURES) # CMake's own way to choose, which wins
    ingot_cuda_architectures(CMAKE_CUDA_ARCHITECTURES)
  endif()
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  # Debian 12 has CMake 3.25.1, and CMake knows this flag only from 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
endif()
