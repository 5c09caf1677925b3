# A project of its own, which uses an installed Ingot:
#   cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples-build
cmake_minimum_required(VERSION 3.25)
project(IngotExamples LANGUAGES C CXX)

find_package(Ingot 0.1 REQUIRED)

add_executable(segment_raw segment_raw.c)
target_link_libraries(segment_raw PRIVATE Ingot::ingot)

find_package(ITK 5 COMPONENTS ITKCommon ITKIOImageBase ITKIONIFTI ITKIONRRD)
if(ITK_FOUND)
  include(${ITK_USE_FILE})
  add_executable(segment_itk segment_itk.cpp)
  target_compile_features(segment_itk PRIVATE cxx_std_17)
  target_link_libraries(segment_itk PRIVATE Ingot::ingot ${ITK_LIBRARIES})
endif()
