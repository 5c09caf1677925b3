# What lets other builds find an installed Ingot, wherever it is moved, and the .deb.
include(CMakePackageConfigHelpers)

# The library's own dependencies are private, so its targets are all that the package needs to say.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot)
install(EXPORT IngotTargets FILE IngotConfig.cmake NAMESPACE Ingot:: DESTINATION ${package_folder})
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/ingot.pc.in ingot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(doc_folder ${CMAKE_INSTALL_DATADIR}/doc/ingot)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${doc_folder})
install(FILES LICENSE RENAME copyright DESTINATION ${doc_folder})
install(DIRECTORY docs examples pipelines recipes DESTINATION ${doc_folder} PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME ingot)
set(CPACK_PACKAGE_CONTACT "The Ingot authors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_DESCRIPTION
    "Trains and runs networks for medical segmentation, face landmarks, 3D detection and colouring.\nIt holds the program, the library and its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, openmpi-bin, python3-numpy")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/DebDependencies.cmake)
set(CPACK_INGOT_BINARIES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libingot.so)
if(INGOT_PROGRAM)
  list(APPEND CPACK_INGOT_BINARIES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ingot)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
