if(SKBUILD)
  # The `cuda` extra puts NVIDIA's libraries in these folders of site-packages.
  if(TARGET ingot_cuda)
    set(nvidia $ORIGIN/../../nvidia)
    set_target_properties(ingot_cuda PROPERTIES INSTALL_RPATH "${nvidia}/cu13/lib;${nvidia}/cudnn/lib;${nvidia}/nccl/lib")
  endif()
  return()
endif()

# Lays the package out in links as the wheel does, so that PYTHONPATH=build/python imports it.
set(package ${PROJECT_BINARY_DIR}/python/ingot)
if(CMAKE_CURRENT_BINARY_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  return() # that is the source
endif()
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package}/share/ingot)
file(GLOB modules CONFIGURE_DEPENDS ingot/*.py ingot/py.typed)
foreach(path ${modules} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools ${package}/share/ingot/tools SYMBOLIC)
