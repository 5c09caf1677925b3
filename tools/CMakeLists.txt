add_library(ingot_tools STATIC phantoms.cpp)
target_link_libraries(ingot_tools PUBLIC ingot_io)

add_executable(ingot_phantoms make_phantoms.cpp)
target_link_libraries(ingot_phantoms PRIVATE ingot_tools)

set(tools_folder ${CMAKE_INSTALL_DATADIR}/ingot/tools)
install(PROGRAMS convert.py DESTINATION ${tools_folder})
install(FILES convert-requirements.txt DESTINATION ${tools_folder})
install(DIRECTORY converter DESTINATION ${tools_folder} PATTERN __pycache__ EXCLUDE)
