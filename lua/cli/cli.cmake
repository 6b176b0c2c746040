# The files that the command carries inside it. This is included from lua/, so paths are relative to that.
file(GLOB_RECURSE bundled CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/template/* neap/meta/*.lua)
neap_embed(neap neap_bundled_files ${bundled} cli/busted.lua)
target_link_libraries(neap PRIVATE PkgConfig::JANSSON PkgConfig::RDKAFKA)

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
