pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
if(NEAP_RDKAFKA_PREFIX)
  add_library(PkgConfig::RDKAFKA SHARED IMPORTED GLOBAL)
  set_target_properties(PkgConfig::RDKAFKA PROPERTIES IMPORTED_LOCATION ${NEAP_RDKAFKA_PREFIX}/lib/librdkafka.so
                                                      INTERFACE_INCLUDE_DIRECTORIES ${NEAP_RDKAFKA_PREFIX}/include)
else()
  pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET GLOBAL rdkafka>=2.0.2)
endif()
pkg_check_modules(LMDB REQUIRED IMPORTED_TARGET GLOBAL lmdb)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8) # Only its header is used.
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
find_library(CCTZ cctz REQUIRED)
# The ones that librdkafka loads.
find_library(CURL curl HINTS ${NEAP_RDKAFKA_PREFIX}/lib REQUIRED)
find_path(CURL_INCLUDE curl/curl.h HINTS ${NEAP_RDKAFKA_PREFIX}/include REQUIRED)
find_library(CRYPTO crypto HINTS ${NEAP_RDKAFKA_PREFIX}/lib REQUIRED)

# A layer sees its own folder, the folders of the layers that it links, and those headers of include/ that were
# published before it. So imports run one way.
function(neap_layer name folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.[ch])
  get_property(published GLOBAL PROPERTY neap_published)
  set(script ${PROJECT_SOURCE_DIR}/core/base/imports.cmake)
  add_custom_command(
    OUTPUT ${name}.imports
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${published}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.imports
    DEPENDS ${script} ${files}
    VERBATIM)
  add_library(${name} STATIC ${files} ${name}.imports)
  target_include_directories(${name} INTERFACE ${folder})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# libneap-NAME.so, which neap_library_load finds on the products' run path. It links no layer.
add_custom_target(neap_libraries)
function(neap_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  set(target neap_${name}_library)
  add_library(${target} SHARED ${ARG_SOURCES})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME neap-${name} CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
                                             INTERPROCEDURAL_OPTIMIZATION OFF
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/neap)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE ${ARG_LIBRARIES})
  add_dependencies(neap_libraries ${target})
  set_property(GLOBAL APPEND PROPERTY neap_libraries ${target})
  install(TARGETS ${target} LIBRARY DESTINATION lib/neap)
endfunction()

function(neap_publish)
  set_property(GLOBAL APPEND PROPERTY neap_published ${ARGN})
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

neap_publish(bytes canonical_key clock embedded error event_time json_text library log metrics placement record text)
neap_publish(arena wire)
neap_layer(neap_base base Threads::Threads PkgConfig::ZLIB m ${CMAKE_DL_LIBS})
target_include_directories(neap_base PUBLIC ${PROJECT_SOURCE_DIR}/include)
neap_publish(calendar time_text)
neap_layer(neap_calendar zones neap_base)
neap_library(zones SOURCES zones/zones.cc LIBRARIES ${CCTZ})

neap_publish(framing schema)
neap_layer(neap_schemas schemas neap_base)

neap_publish(avro)
neap_layer(neap_avro formats/avro neap_base neap_schemas PkgConfig::JANSSON)

neap_publish(protobuf)
neap_layer(neap_protobuf formats/protobuf neap_base neap_schemas)
pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET protobuf)
neap_library(protobuf SOURCES formats/protobuf/parser.cc LIBRARIES PkgConfig::PROTOBUF)

neap_layer(neap_json_schema formats/json_schema neap_base neap_schemas PkgConfig::JANSSON)

neap_layer(neap_formats formats neap_base neap_avro neap_protobuf neap_json_schema)
neap_publish(job serde)
neap_layer(neap_job job neap_base neap_schemas neap_formats PkgConfig::JANSSON)
neap_publish(store state_folder)
neap_layer(neap_state state neap_base PkgConfig::LMDB)
neap_publish(system systems)
neap_layer(neap_kafka systems/kafka neap_base neap_job PkgConfig::RDKAFKA PkgConfig::JANSSON ${CRYPTO})
neap_layer(neap_files systems/file neap_base ${CRYPTO})
neap_layer(neap_memory systems/memory neap_base)
neap_publish(network scripted_network)
neap_layer(neap_network network neap_base)
target_include_directories(neap_network SYSTEM PRIVATE ${CURL_INCLUDE})
neap_library(curl SOURCES network/curl/libcurl.c LIBRARIES ${CURL})
neap_publish(schema_registry)
neap_layer(neap_registry registry neap_base neap_job neap_schemas neap_formats PkgConfig::JANSSON ${CRYPTO})

neap_publish(host)
neap_layer(neap_environment environment neap_base neap_schemas neap_job neap_registry)
set(below neap_base neap_job neap_state neap_environment PkgConfig::JANSSON)
neap_layer(neap_recovery recovery ${below})
neap_publish(table task waits)
neap_layer(neap_task task ${below} neap_recovery)
neap_publish(container)
neap_layer(neap_runtime runtime ${below} neap_recovery neap_task)
neap_publish(admin)
neap_layer(neap_admin admin neap_base neap_runtime PkgConfig::MICROHTTPD)
neap_embed(neap_admin neap_admin_files admin/status_page.html admin/status_graph.js)

# What lua/ links: the layers' code, and only the headers under include/.
add_library(neap_core INTERFACE)
target_include_directories(neap_core INTERFACE ${PROJECT_SOURCE_DIR}/include)
foreach(layer runtime task registry network memory state job formats calendar base)
  target_link_libraries(neap_core INTERFACE $<LINK_ONLY:neap_${layer}>)
endforeach()

# What only the command needs.
add_library(neap_io INTERFACE)
foreach(layer admin kafka files)
  target_link_libraries(neap_io INTERFACE $<LINK_ONLY:neap_${layer}>)
endforeach()
