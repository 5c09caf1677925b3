find_package(Boost REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# All that the library needs: models, settings and images in memory.
set(base_sources
  annotations/camera.cpp annotations/clicks.cpp config/schema.cpp config/settings.cpp console.cpp documents.cpp
  files.cpp table.cpp tensors/safetensors.cpp text.cpp volume/geometry.cpp volume/voxels.cpp)
add_library(ingot_io_base STATIC ${base_sources})
target_link_libraries(ingot_io_base
  PUBLIC ingot_engine Boost::headers nlohmann_json::nlohmann_json PkgConfig::XXHASH
  PRIVATE ${YAML_CPP_LIBRARIES})
target_compile_options(ingot_io_base PRIVATE -ftree-vectorize) # for the loops over voxels
ingot_compile_in_batches(ingot_io_base)
if(NOT INGOT_PROGRAM)
  return()
endif()

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(pugixml REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
# Debian's CMake package for ONNX would bring in its operators' schemas too.
find_library(ONNX_LIBRARY onnx_proto REQUIRED)

# Debian's CMake package for nifti_clib names files that do not exist. Never add ITK's own NIfTI
# module: it exports the same symbols, and linking both breaks one of them.
find_path(NIFTI_INCLUDE_DIR nifti2_io.h PATH_SUFFIXES nifti REQUIRED)
find_library(NIFTI_LIBRARY nifti2 REQUIRED)

# ITK's CMake package would look for HDF5, GDCM and all else that any of its modules uses.
find_path(ITK_INCLUDE_DIR itkNrrdImageIO.h PATH_SUFFIXES ITK-5.4 ITK-5.3 ITK-5.2 REQUIRED)
string(REGEX MATCH "[0-9.]+$" itk_version ${ITK_INCLUDE_DIR})
foreach(module ITKIOGDCM ITKIOMeta ITKIONRRD ITKIOImageBase ITKMetaIO ITKCommon itksys itkvnl)
  find_library(${module}_LIBRARY ${module}-${itk_version} REQUIRED)
  list(APPEND itk_libraries ${${module}_LIBRARY})
endforeach()

protobuf_generate_cpp(event_source event_header report/event.proto)

ingot_sources(sources .)
list(REMOVE_ITEM sources ${base_sources})
add_library(ingot_io STATIC ${sources} ${event_source})
target_include_directories(ingot_io SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR} ${ITK_INCLUDE_DIR} ${NIFTI_INCLUDE_DIR})
target_link_libraries(ingot_io
  PUBLIC ingot_io_base
  PRIVATE ${itk_libraries} ${NIFTI_LIBRARY} ${ONNX_LIBRARY} PkgConfig::EXIF PkgConfig::STB
          JPEG::JPEG PNG::PNG PkgConfig::ZIP protobuf::libprotobuf pugixml::pugixml TIFF::TIFF ZLIB::ZLIB)
target_compile_definitions(ingot_io PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
ingot_compile_in_batches(ingot_io)
# These libraries' headers define macros with common names.
set_source_files_properties(image/decoders.cpp volume/itk_formats.cpp volume/nifti.cpp ${event_source}
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
