file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
foreach(recipe ${recipes})
  cmake_path(GET recipe STEM name)
  file(READ ${recipe} text)
  string(APPEND recipe_entries "{\"${name}\", R\"yaml(${text})yaml\"},")
endforeach()
configure_file(builtin_recipes.cpp.in builtin_recipes.cpp @ONLY)

# All that the library needs: from a model file and an image in memory to a result.
add_library(ingot_predictors STATIC
  budget.cpp
  builtin_settings.cpp
  deepigeos/cascade.cpp
  deepigeos/channels.cpp
  deepigeos/deployment.cpp
  deepigeos/description.cpp
  deepigeos/grid.cpp
  deepigeos/interaction.cpp
  deepigeos/network.cpp
  deepigeos/predictor.cpp
  deepigeos/preprocess.cpp
  deepigeos/room.cpp
  deepigeos/stored_case.cpp
  deployment.cpp
  device_settings.cpp
  diffusion/description.cpp
  diffusion/network.cpp
  diffusion/painter.cpp
  diffusion/schedule.cpp
  diffusion/subjects.cpp
  model.cpp
  monouni/description.cpp
  monouni/detector.cpp
  monouni/dla.cpp
  monouni/network.cpp
  phtrans/architecture.cpp
  phtrans/coarse_source.cpp
  phtrans/deployment.cpp
  phtrans/description.cpp
  phtrans/network.cpp
  phtrans/crops.cpp
  phtrans/predictor.cpp
  run_files.cpp
  segmentation/components.cpp
  segmentation/flare_organs.cpp
  segmentation/labels.cpp
  segmentation/modalities.cpp
  segmentation/postprocessing.cpp
  segmentation/resample.cpp
  segmentation/scan.cpp
  segmentation/sides.cpp
  star/deployment.cpp
  star/description.cpp
  star/face_detector.cpp
  star/face_finder.cpp
  star/network.cpp
  star/predictor.cpp
  star/scheme.cpp
  trained.cpp
  unet/deployment.cpp
  unet/mirroring.cpp
  unet/network.cpp
  unet/plan.cpp
  unet/prediction_memory.cpp
  unet/predictor.cpp
  unet/preprocess.cpp
  unet/row_writers.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/builtin_recipes.cpp)
target_link_libraries(ingot_predictors PUBLIC ingot_io_base ingot_layers)

find_library(DLIB_LIBRARY NAMES libdlib.a dlib REQUIRED)
add_executable(ingot_face_detector_weights star/face_detector_weights.cpp)
target_link_libraries(ingot_face_detector_weights PRIVATE ${DLIB_LIBRARY})
set_target_properties(ingot_face_detector_weights PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
add_custom_command(OUTPUT face_detector_weights.inc
  COMMAND ingot_face_detector_weights face_detector_weights.inc DEPENDS ingot_face_detector_weights)
target_sources(ingot_predictors PRIVATE face_detector_weights.inc)
set_source_files_properties(star/face_detector.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

target_compile_definitions(ingot_predictors PUBLIC INGOT_VERSION="${PROJECT_VERSION}")
# For the loops over voxels, which -O2 alone leaves scalar.
target_compile_options(ingot_predictors PRIVATE -ftree-vectorize)
ingot_compile_in_batches(ingot_predictors)
if(NOT INGOT_PROGRAM)
  return()
endif()

add_library(ingot_models STATIC
  deepigeos/brats.cpp
  deepigeos/data.cpp
  deepigeos/export.cpp
  deepigeos/inference.cpp
  deepigeos/options.cpp
  deepigeos/pnet_source.cpp
  deepigeos/scores.cpp
  deepigeos/task.cpp
  deepigeos/trainer.cpp
  deepigeos/upstream_config.cpp
  deepigeos/user_clicks.cpp
  deepigeos/validation.cpp
  deepigeos/workload.cpp
  destinations.cpp
  diffusion/dataset.cpp
  diffusion/evaluation.cpp
  diffusion/export.cpp
  diffusion/objectives.cpp
  diffusion/options.cpp
  diffusion/prediction.cpp
  diffusion/scores.cpp
  diffusion/supply.cpp
  diffusion/task.cpp
  diffusion/trainer.cpp
  diffusion/upstream_entries.cpp
  diffusion/upstream_files.cpp
  diffusion/upstream_pipeline.cpp
  diffusion/workload.cpp
  epochs.cpp
  monouni/batch.cpp
  monouni/coco_precision.cpp
  monouni/dataset.cpp
  monouni/draws.cpp
  monouni/evaluation.cpp
  monouni/export.cpp
  monouni/first_weights.cpp
  monouni/frame_files.cpp
  monouni/frame_supply.cpp
  monouni/ground.cpp
  monouni/kitti_precision.cpp
  monouni/loss.cpp
  monouni/mfast_config.cpp
  monouni/official_config.cpp
  monouni/options.cpp
  monouni/overlaps.cpp
  monouni/pictures.cpp
  monouni/prediction.cpp
  monouni/run_plan.cpp
  monouni/scores.cpp
  monouni/task.cpp
  monouni/task_weights.cpp
  monouni/trainer.cpp
  monouni/upstream_files.cpp
  monouni/validator.cpp
  monouni/workload.cpp
  onnx/attention.cpp
  onnx/denoiser.cpp
  onnx/detection.cpp
  onnx/export.cpp
  onnx/landmarks.cpp
  onnx/translator.cpp
  optimizer_settings.cpp
  photo_store.cpp
  photo_threads.cpp
  phtrans/batches.cpp
  phtrans/dataset.cpp
  phtrans/export.cpp
  phtrans/inference.cpp
  phtrans/options.cpp
  phtrans/samples.cpp
  phtrans/task.cpp
  phtrans/trainer.cpp
  phtrans/upstream_flags.cpp
  phtrans/upstream_keys.cpp
  phtrans/workload.cpp
  pretrained.cpp
  progress.cpp
  registry.cpp
  run_batch.cpp
  segmentation/cases.cpp
  segmentation/dataset.cpp
  segmentation/flare.cpp
  segmentation/folds.cpp
  segmentation/mask_files.cpp
  segmentation/mask_jobs.cpp
  segmentation/overlay.cpp
  segmentation/scoring.cpp
  segmentation/summary.cpp
  segmentation/surface_elements.cpp
  segmentation/surfaces.cpp
  selftest/cases.cpp
  selftest/comparison.cpp
  selftest/prediction.cpp
  star/annotated.cpp
  star/batches.cpp
  star/cutouts.cpp
  star/dataset.cpp
  star/evaluation.cpp
  star/export.cpp
  star/face_supply.cpp
  star/hints.cpp
  star/loss.cpp
  star/options.cpp
  star/overlay.cpp
  star/photo_finder.cpp
  star/photo_sources.cpp
  star/prediction.cpp
  star/scores.cpp
  star/task.cpp
  star/trainer.cpp
  star/upstream_flags.cpp
  star/workload.cpp
  unet/export.cpp
  unet/family.cpp
  unet/fingerprint.cpp
  unet/given_plan.cpp
  unet/inference.cpp
  unet/locations.cpp
  unet/nnunet_files.cpp
  unet/patch_supply.cpp
  unet/planner.cpp
  unet/task.cpp
  unet/trainer.cpp
  unet/training_data.cpp)
target_link_libraries(ingot_models PUBLIC ingot_io ingot_predictors)
target_compile_options(ingot_models PRIVATE -ftree-vectorize)
ingot_compile_in_batches(ingot_models)
