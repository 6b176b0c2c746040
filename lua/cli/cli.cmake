# The files that the command carries inside it. This is included from lua/, so paths are relative to that.
file(GLOB_RECURSE bundled CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/template/* neap/meta/*.lua)
list(APPEND bundled cli/busted.lua)
add_custom_command(
  OUTPUT bundled.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} "-DFILES=${bundled}" -DOUTPUT=bundled.c
          -P ${CMAKE_CURRENT_LIST_DIR}/bundle.cmake
  DEPENDS cli/bundle.cmake ${bundled}
  VERBATIM)
target_sources(neap PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/bundled.c)
target_link_libraries(neap PRIVATE PkgConfig::JANSSON PkgConfig::RDKAFKA)

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
