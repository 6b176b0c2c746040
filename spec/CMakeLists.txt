pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

file(GLOB fakes CONFIGURE_DEPENDS core/fakes/*.c)
add_library(neap_fakes STATIC EXCLUDE_FROM_ALL ${fakes})
target_include_directories(neap_fakes INTERFACE core/fakes)
target_link_libraries(neap_fakes PRIVATE neap_base PkgConfig::JANSSON)

set(whole_core neap_fakes neap_host neap_helpers neap_admin neap_runtime neap_task neap_kafka neap_files neap_memory
               neap_registry neap_network neap_state neap_job neap_base neap_schema_codecs neap_codecs
               PkgConfig::LUA PkgConfig::JANSSON PkgConfig::LMDB PkgConfig::RDKAFKA m)

# Built by the target `core_tests`, so that a plain build needs no cmocka. A test's own helpers are in the
# folder named after it.
add_custom_target(core_tests DEPENDS neap_libraries)
if(CMOCKA_FOUND)
  file(GLOB tests CONFIGURE_DEPENDS core/*_test.c)
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "_test$" "" subject ${name})
    file(GLOB helpers CONFIGURE_DEPENDS core/${subject}/*.c)
    add_executable(${name} EXCLUDE_FROM_ALL ${source} ${helpers})
    target_link_libraries(${name} PRIVATE ${whole_core} PkgConfig::CMOCKA)
    add_dependencies(core_tests ${name})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
  set_target_properties(network_test PROPERTIES ENABLE_EXPORTS ON) # It stands in for getaddrinfo.
endif()

if(NEAP_FUZZ)
  add_custom_target(fuzzers)
  file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*_fuzz.c)
  foreach(source ${fuzzers})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${whole_core} -fsanitize=fuzzer)
    add_dependencies(${name} neap_libraries)
    add_dependencies(fuzzers ${name})
  endforeach()
endif()
