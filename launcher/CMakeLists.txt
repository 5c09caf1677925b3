find_package(CLI11 REQUIRED)

add_library(ingot_launcher STATIC
  bench.cpp
  cache.cpp
  check.cpp
  commands.cpp
  devices.cpp
  export.cpp
  failure.cpp
  inference.cpp
  pipeline/digests.cpp
  pipeline/plan.cpp
  pipeline/record.cpp
  pipeline/run.cpp
  pipeline/step.cpp
  pipeline/task_list.cpp
  pipeline/task_watcher.cpp
  prediction_jobs.cpp
  processes.cpp
  ranks.cpp
  recipes.cpp
  run_folder.cpp
  run_report.cpp
  selftest.cpp
  train.cpp
  training_loop.cpp
  upstream_words.cpp)
target_link_libraries(ingot_launcher PUBLIC ingot_models PRIVATE ${CMAKE_DL_LIBS})
ingot_compile_in_batches(ingot_launcher)

ingot_program(ingot completion.cpp main.cpp)
ingot_compile_in_batches(ingot)
target_link_libraries(ingot PRIVATE ingot_launcher CLI11::CLI11)
install(TARGETS ingot)
install(FILES completions/ingot.bash RENAME ingot DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completions/ingot.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES completions/ingot.zsh RENAME _ingot DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

# A plug-in, so that a run without mpirun needs no MPI.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(ingot_mpi MODULE mpi/mpi_processes.cpp)
  target_link_libraries(ingot_mpi PRIVATE ingot_options MPI::MPI_C)
  target_compile_definitions(ingot_mpi PRIVATE OMPI_SKIP_MPICXX)
  add_dependencies(ingot ingot_mpi)
  install(TARGETS ingot_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
