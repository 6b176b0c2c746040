pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
if(NEAP_RDKAFKA_PREFIX)
  add_library(PkgConfig::RDKAFKA SHARED IMPORTED GLOBAL)
  set_target_properties(PkgConfig::RDKAFKA PROPERTIES IMPORTED_LOCATION ${NEAP_RDKAFKA_PREFIX}/lib/librdkafka.so
                                                      INTERFACE_INCLUDE_DIRECTORIES ${NEAP_RDKAFKA_PREFIX}/include)
else()
  pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET GLOBAL rdkafka>=2.0.2)
endif()
pkg_check_modules(LMDB REQUIRED IMPORTED_TARGET GLOBAL lmdb)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8) # Only its header is used.
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
# The one that librdkafka loads.
find_library(CRYPTO crypto HINTS ${NEAP_RDKAFKA_PREFIX}/lib REQUIRED)

# A layer sees its own folder, and the folders of the layers that it links. So imports run one way.
function(neap_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} INTERFACE ${folder})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# Gives `target` an array of neap_embedded_file called `name`, with the files that follow.
function(neap_embed target name)
  set(script ${PROJECT_SOURCE_DIR}/core/base/embed.cmake)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} "-DFILES=${ARGN}" -DNAME=${name} -DOUTPUT=${name}.c
            -P ${script}
    DEPENDS ${script} ${ARGN}
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endfunction()

neap_layer(neap_base base Threads::Threads m)
target_include_directories(neap_base PUBLIC ${PROJECT_SOURCE_DIR}/include)
neap_layer(neap_job job neap_base PkgConfig::JANSSON)
neap_layer(neap_state state neap_base PkgConfig::LMDB)
neap_layer(neap_kafka systems/kafka neap_base neap_job PkgConfig::RDKAFKA PkgConfig::JANSSON ${CRYPTO})
neap_layer(neap_files systems/file neap_base ${CRYPTO})
neap_layer(neap_memory systems/memory neap_base)
neap_layer(neap_runtime runtime neap_base neap_job neap_state PkgConfig::JANSSON)
neap_layer(neap_admin admin neap_base neap_runtime PkgConfig::MICROHTTPD)
neap_embed(neap_admin neap_admin_files admin/status_page.html)

# What lua/ links: the layers' code, and only the headers under include/.
add_library(neap_core INTERFACE)
target_include_directories(neap_core INTERFACE ${PROJECT_SOURCE_DIR}/include)
foreach(layer runtime memory state job base)
  target_link_libraries(neap_core INTERFACE $<LINK_ONLY:neap_${layer}>)
endforeach()

# What only the command needs.
add_library(neap_io INTERFACE)
foreach(layer admin kafka files)
  target_link_libraries(neap_io INTERFACE $<LINK_ONLY:neap_${layer}>)
endforeach()
