add_library(ingot_layers STATIC
  augmentation.cpp blocks.cpp cbam.cpp patch_store.cpp patch_stream.cpp planned_rows.cpp
  segmentation_loss.cpp sliding_windows.cpp swin.cpp)
target_link_libraries(ingot_layers PUBLIC ingot_engine)
ingot_compile_in_batches(ingot_layers)
