find_package(GTest REQUIRED CONFIG)

# The tests of threads come first, and are all that a build for TSan has.
ingot_program(ingot_tests
  engine/ranks_test.cpp
  kernels/thread_pool_test.cpp
  layers/data_parallel_test.cpp
  support/targets.cpp
  support/wide_microkernels.cpp)
target_link_libraries(ingot_tests PRIVATE ingot_volumes GTest::gmock_main ${CMAKE_DL_LIBS})
target_compile_definitions(ingot_tests PRIVATE INGOT_HAS_NCCL=$<BOOL:${INGOT_HAS_NCCL}>)
configure_file(.clang-tidy . COPYONLY) # for the batches, which lie there
# Test code takes far longer to optimise than to run.
target_compile_options(ingot_tests PRIVATE -Og)
set_source_files_properties(support/wide_microkernels.cpp PROPERTIES COMPILE_OPTIONS -O2)

if(NOT INGOT_ENGINE_ONLY)
  target_sources(ingot_tests PRIVATE api/soak_test.cpp launcher/ranks_test.cpp launcher/train_test.cpp support/process.cpp)
  target_link_libraries(ingot_tests PRIVATE ingot_launcher ingot_tools)
  add_custom_target(ingot_test_files
    ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/files ${PROJECT_BINARY_DIR}/data/test_files
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/pipelines ${PROJECT_BINARY_DIR}/data/pipelines)

  # A program of its own, since a leak check watches a whole process. It is a user's: C++17, and the
  # library alone.
  add_executable(ingot_soak api/soak.cpp)
  target_link_libraries(ingot_soak PRIVATE Ingot::ingot Threads::Threads)
  target_compile_options(ingot_soak PRIVATE -Og -Wall -Wextra -Wconversion -Wpedantic)
  set_target_properties(ingot_soak PROPERTIES CXX_STANDARD 17 INSTALL_RPATH "$ORIGIN/../lib")
  if(NOT INGOT_SANITIZE)
    target_link_options(ingot_soak PRIVATE -fsanitize=leak)
  endif()
  add_dependencies(ingot_tests ingot ingot_soak ingot_test_files)
endif()

if(NOT INGOT_SANITIZE STREQUAL thread)
  target_sources(ingot_tests PRIVATE
    engine/augmentation_references.cpp
    engine/detection_rows.cpp
    engine/diffusion_rows.cpp
    engine/face_rows.cpp
    engine/frame_rows.cpp
    engine/landmark_rows.cpp
    engine/op_table.cpp
    engine/op_table_test.cpp
    engine/optimizer_test.cpp
    engine/passes_test.cpp
    engine/references.cpp
    engine/transformer_rows.cpp
    engine/unet_rows.cpp
    engine/volume_references.cpp
    engine/whole_sample_rows.cpp
    kernels/cpu_convolution_test.cpp
    kernels/cuda_device_test.cpp
    kernels/cudnn_errata_test.cpp
    kernels/hopper_convolution_test.cpp
    kernels/landmarks_test.cpp
    kernels/microkernels_test.cpp
    kernels/numbers_test.cpp
    kernels/random_draws_test.cpp
    kernels/thin_convolution_test.cpp
    layers/blocks_test.cpp
    models/device_image_test.cpp
    models/patches_test.cpp
    models/sliding_windows_test.cpp)
endif()

if(NOT INGOT_SANITIZE)
  target_sources(ingot_tests PRIVATE
    api/batches_test.cpp
    api/colour_test.cpp
    api/gpu_test.cpp
    api/library_test.cpp
    api/objects_test.cpp
    io/cache_test.cpp
    io/clicks_test.cpp
    io/dicom_test.cpp
    io/faces_test.cpp
    io/files_test.cpp
    io/geometry_test.cpp
    io/photograph_test.cpp
    io/scenes_test.cpp
    io/settings_test.cpp
    io/volume_test.cpp
    launcher/budgets_test.cpp
    launcher/checkpoints_test.cpp
    launcher/commands_test.cpp
    launcher/completion_test.cpp
    launcher/deepigeos_test.cpp
    launcher/diffusion_test.cpp
    launcher/ensembles_test.cpp
    launcher/families_test.cpp
    launcher/leaks_test.cpp
    launcher/limits_test.cpp
    launcher/masks_test.cpp
    launcher/monouni_test.cpp
    launcher/names_test.cpp
    launcher/orientation_test.cpp
    launcher/own_files_test.cpp
    launcher/phtrans_test.cpp
    launcher/pipeline_test.cpp
    launcher/scores_test.cpp
    launcher/selftest_test.cpp
    launcher/shared_cases_test.cpp
    launcher/star_test.cpp
    launcher/switching_test.cpp
    launcher/unet_variants_test.cpp
    models/dataset_test.cpp
    models/deepigeos_data_test.cpp
    models/deepigeos_oracle_test.cpp
    models/deepigeos_training_test.cpp
    models/deviceless_test.cpp
    models/diffusion_data_test.cpp
    models/diffusion_oracle_test.cpp
    models/evaluation_test.cpp
    models/label_file_test.cpp
    models/masks_test.cpp
    models/monouni_data_test.cpp
    models/monouni_oracle_test.cpp
    models/monouni_scores_test.cpp
    models/phtrans_data_test.cpp
    models/phtrans_oracle_test.cpp
    models/planner_test.cpp
    models/postprocessing_test.cpp
    models/preprocess_test.cpp
    models/schema_test.cpp
    models/star_data_test.cpp
    models/star_oracle_test.cpp
    models/step_counts_test.cpp
    models/unet_oracle_test.cpp
    models/unet_training_test.cpp
    support/dicom.cpp
    support/faces.cpp
    support/oracle.cpp)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)
  target_link_libraries(ingot_tests PRIVATE Ingot::ingot PkgConfig::STB)

  ingot_program(ingot_toy_family toy_family.cpp)
  target_link_libraries(ingot_toy_family PRIVATE ingot_launcher GTest::gmock_main)
  target_compile_options(ingot_toy_family PRIVATE -Og)
endif()

ingot_compile_in_batches(ingot_tests)

# CTest starts the costliest tests first, and learns their times from each run. Before it knows
# any, it starts with those that train until a network has learnt, and those on random shapes.
include(GoogleTest)
set(CMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE PRE_TEST)
set(discovery NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)
gtest_discover_tests(ingot_tests ${discovery} TEST_FILTER "*.*Learns*" PROPERTIES LABELS learning COST 1000)
gtest_discover_tests(ingot_tests ${discovery} TEST_FILTER "*/gpu_*" PROPERTIES LABELS gpu)
gtest_discover_tests(ingot_tests ${discovery} TEST_FILTER "*RandomShapes*-*/gpu_*" PROPERTIES COST 100)
gtest_discover_tests(ingot_tests ${discovery} TEST_FILTER "-*.*Learns*:*/gpu_*:*RandomShapes*")
if(TARGET ingot_toy_family)
  gtest_discover_tests(ingot_toy_family ${discovery})
endif()

if(INGOT_HAS_CUDA)
  find_package(Boost REQUIRED CONFIG COMPONENTS context)
  find_package(Eigen3 REQUIRED CONFIG)
  # The sources that nvcc compiles are compiled here for the host, over simt.h.
  set(cuda ${PROJECT_SOURCE_DIR}/kernels/cuda)
  set(tuned ${cuda}/conv/hopper/plan.cu ${cuda}/conv/thin/plan.cu ${cuda}/conv/trial/trial.cu)
  set(device_sources ${INGOT_KERNEL_SOURCES} ${tuned} ${cuda}/own_kernels.cu)
  set_source_files_properties(${device_sources} PROPERTIES
    LANGUAGE CXX COMPILE_FLAGS "-include tests/emulated_gpu/simt.h")
  set_source_files_properties(${cuda}/conv/hopper/plan.cu PROPERTIES
    COMPILE_FLAGS "-include tests/emulated_gpu/hopper.h")
  ingot_sources(emulator emulated_gpu)
  if(NOT INGOT_HAS_NCCL)
    list(REMOVE_ITEM emulator emulated_gpu/nccl.cpp)
  endif()
  # The plug-in also exports the kernel benchmark's CUDA example, with its <<<>>> made a call.
  set(example ${PROJECT_SOURCE_DIR}/examples/kernels/matmul_cuda.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${example})
  file(READ ${example} text)
  string(REGEX REPLACE "([a-z_]+<T>)<<<([^>]+), 0, stream>>>\\(" "ingot::cuda::launch(\\1, {\\2}, stream," text "${text}")
  file(CONFIGURE OUTPUT matmul_cuda.inc CONTENT "@text@" @ONLY)
  add_library(ingot_cuda_emulated MODULE ${emulator} ${device_sources})
  set_source_files_properties(emulated_gpu/user_kernels.cpp PROPERTIES
    INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/api/include;${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(ingot_cuda_emulated PRIVATE ingot_cuda_host ingot_kernels Boost::context Eigen3::Eigen)
  target_compile_options(ingot_cuda_emulated PRIVATE -ftree-vectorize)
  if(INGOT_SANITIZE)
    # Unoptimised, the thin kernels' tests and NCCL's warm-ups would take minutes.
    set_source_files_properties(${tuned} emulated_gpu/nccl.cpp emulated_gpu/runtime.cpp emulated_gpu/simt.cpp
                                emulated_gpu/hopper.cpp PROPERTIES COMPILE_OPTIONS -O1)
  endif()
  target_link_options(ingot_cuda_emulated PRIVATE LINKER:--no-undefined)
  add_dependencies(ingot_tests ingot_cuda_emulated)
endif()

if(INGOT_HAS_CUDA AND NOT INGOT_SANITIZE)
  add_library(ingot_cudnn_deviceless MODULE deviceless/survey.cpp ../kernels/cuda/conv/cudnn_plans.cpp)
  target_compile_options(ingot_cudnn_deviceless PRIVATE -Og)
  target_compile_definitions(ingot_cudnn_deviceless PRIVATE INGOT_CUDA_SOURCE)
  target_include_directories(ingot_cudnn_deviceless SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
  target_link_libraries(ingot_cudnn_deviceless PRIVATE ingot_options ${CUDNN_LIBRARY})
  target_link_options(ingot_cudnn_deviceless PRIVATE LINKER:--no-undefined
    LINKER:--wrap=cudaGetLastError,--wrap=cudnnCreate,--wrap=cudnnSetStream,--wrap=cudnnBackendSetAttribute)
  add_dependencies(ingot_tests ingot_cudnn_deviceless)
endif()
