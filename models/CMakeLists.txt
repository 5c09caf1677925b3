add_library(ingot_models STATIC
  model.cpp
  optimizer_settings.cpp
  registry.cpp
  segmentation/cases.cpp
  segmentation/dataset.cpp
  segmentation/folds.cpp
  segmentation/labels.cpp
  segmentation/mask_jobs.cpp
  segmentation/overlay.cpp
  segmentation/resample.cpp
  segmentation/scoring.cpp
  segmentation/sliding_window.cpp
  unet/family.cpp
  unet/fingerprint.cpp
  unet/mirroring.cpp
  unet/network.cpp
  unet/plan.cpp
  unet/planner.cpp
  unet/predictor.cpp
  unet/preprocess.cpp
  unet/task.cpp
  unet/trainer.cpp
  unet/training_data.cpp)
target_link_libraries(ingot_models PUBLIC ingot_io ingot_layers)
