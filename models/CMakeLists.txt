# These need no file formats, so the engine's sanitized tests can run them.
set(volume_sources data/augmentation.cpp data/patch_store.cpp data/patch_stream.cpp
  segmentation/device_image.cpp segmentation/sliding_windows.cpp)
add_library(ingot_volumes STATIC ${volume_sources})
target_link_libraries(ingot_volumes PUBLIC ingot_layers)
ingot_compile_in_batches(ingot_volumes)
if(INGOT_ENGINE_ONLY)
  return()
endif()

file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.yaml)
if(INGOT_UNET_ONLY)
  list(FILTER recipes INCLUDE REGEX "/unet[^/]*$")
endif()
set(common ${PROJECT_SOURCE_DIR}/recipes/common/run.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes} ${common})
foreach(recipe ${recipes})
  cmake_path(GET recipe STEM name)
  file(READ ${recipe} text)
  string(APPEND entries "{\"${name}\", R\"yaml(${text})yaml\"},")
endforeach()
file(CONFIGURE OUTPUT recipes.inc CONTENT "@entries@" @ONLY)
file(READ ${common} text)
file(CONFIGURE OUTPUT common_settings.inc CONTENT "R\"yaml(@text@)yaml\"" @ONLY)

# All that the library needs: from a model file and an image in memory to a result.
set(predictor_sources
  config.cpp inference_session.cpp model_file.cpp recipes.cpp run_files.cpp
  deepigeos/cascade.cpp deepigeos/config.cpp deepigeos/network.cpp deepigeos/predictor.cpp deepigeos/preprocess.cpp
  diffusion/hints.cpp diffusion/network.cpp diffusion/sampler.cpp diffusion/schedule.cpp
  monouni/description.cpp monouni/detector.cpp monouni/network.cpp
  phtrans/crops.cpp phtrans/description.cpp phtrans/network.cpp phtrans/predictor.cpp
  segmentation/labels.cpp segmentation/names.cpp segmentation/patient_rule.cpp
  segmentation/postprocessing.cpp segmentation/resample.cpp segmentation/scan.cpp
  star/face_detector.cpp star/face_finder.cpp star/network.cpp star/predictor.cpp star/scheme.cpp
  unet/cascade.cpp unet/configuration_predictor.cpp unet/mean_probabilities.cpp unet/network.cpp unet/plan.cpp
  unet/prediction_memory.cpp unet/predictor.cpp unet/preprocess.cpp unet/row_writers.cpp)
ingot_drop_unused_families(predictor_sources)
add_library(ingot_predictors STATIC ${predictor_sources})
target_link_libraries(ingot_predictors PUBLIC ingot_io_base ingot_volumes)
target_include_directories(ingot_predictors PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(ingot_predictors PUBLIC INGOT_VERSION="${PROJECT_VERSION}")
target_compile_options(ingot_predictors PRIVATE -ftree-vectorize) # -O2 leaves loops over voxels scalar
ingot_compile_in_batches(ingot_predictors)

if(NOT INGOT_UNET_ONLY)
  find_library(DLIB_LIBRARY NAMES libdlib.a dlib REQUIRED)
  add_executable(ingot_face_detector_weights star/face_detector_weights.cpp)
  target_link_libraries(ingot_face_detector_weights PRIVATE ${DLIB_LIBRARY})
  set_target_properties(ingot_face_detector_weights PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  add_custom_command(OUTPUT face_detector_weights.inc
    COMMAND ingot_face_detector_weights face_detector_weights.inc DEPENDS ingot_face_detector_weights)
  target_sources(ingot_predictors PRIVATE face_detector_weights.inc)
  set_source_files_properties(star/face_detector.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

if(NOT INGOT_PROGRAM)
  return()
endif()

# The remaining sources are linked only into the ingot program.
ingot_sources(sources .)
list(REMOVE_ITEM sources ${volume_sources} ${predictor_sources} star/face_detector_weights.cpp)
add_library(ingot_models STATIC ${sources})
target_link_libraries(ingot_models PUBLIC ingot_io ingot_predictors)
target_compile_options(ingot_models PRIVATE -ftree-vectorize)
ingot_compile_in_batches(ingot_models)
