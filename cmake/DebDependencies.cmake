# CPack's own search would count the plug-ins too, and so demand CUDA and MPI of every machine.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(folder ${CPACK_PACKAGE_DIRECTORY}/shlibdeps)
file(WRITE ${folder}/debian/control "") # the tool runs only in a package's source
execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${CPACK_INGOT_BINARIES}
                WORKING_DIRECTORY ${folder} RESULT_VARIABLE failed ERROR_VARIABLE complaints
                OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE)
if(failed)
  message(FATAL_ERROR "dpkg-shlibdeps: ${failed}\n${complaints}")
endif()
string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
