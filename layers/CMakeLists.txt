add_library(ingot_layers STATIC
  augmentation.cpp blocks.cpp patch_store.cpp patch_stream.cpp segmentation_loss.cpp
  sliding_windows.cpp swin.cpp)
target_link_libraries(ingot_layers PUBLIC ingot_engine)
ingot_compile_in_batches(ingot_layers)
