find_package(fmt REQUIRED)

add_library(ingot_engine STATIC
  autograd.cpp
  device_rates.cpp
  graph.cpp
  optimizer.cpp
  parameters.cpp
  passes/fold_batch_norms.cpp
  passes/fuse_convolutions.cpp
  passes/fuse_copies.cpp
  passes/fuse_gradient_sums.cpp
  passes/fuse_layer_norms.cpp
  passes/fuse_norms.cpp
  passes/memory_plan.cpp
  passes/passes.cpp
  passes/send_early.cpp
  passes/set_aside.cpp
  program.cpp
  ranks/host_communicator.cpp
  ranks/supervisor.cpp
  ranks/team.cpp
  runtime.cpp
  variable.cpp)
target_link_libraries(ingot_engine PUBLIC ingot_kernels fmt::fmt)
ingot_compile_in_batches(ingot_engine)
