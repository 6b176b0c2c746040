pkg_search_module(LUA REQUIRED IMPORTED_TARGET GLOBAL lua5.4 lua-5.4 lua54)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.38)

# Imports run one way: codecs, vm <- bindings <- helpers <- host <- testing <- cli. Each sees only the folders that it links.
neap_layer(neap_codecs codecs m ${CRYPTO})
neap_layer(neap_codec_common formats/common neap_codecs m)
foreach(format avro protobuf json_schema)
  neap_layer(neap_${format}_codec formats/${format} neap_codec_common neap_codecs m)
  list(APPEND schema_codecs neap_${format}_codec)
endforeach()
neap_layer(neap_schema_codecs formats neap_codecs ${schema_codecs})
neap_layer(neap_vm vm Threads::Threads)
neap_layer(neap_bindings bindings neap_codecs neap_schema_codecs neap_vm m)
neap_layer(neap_helpers helpers neap_bindings neap_codecs neap_vm m ${CRYPTO})
neap_library(pcre2 SOURCES helpers/pcre2/library.c LIBRARIES PkgConfig::PCRE2)
neap_layer(neap_host host neap_helpers neap_bindings neap_codecs neap_vm)
foreach(layer neap_codecs neap_vm neap_bindings neap_helpers neap_host)
  target_include_directories(${layer} PUBLIC ${LUA_INCLUDE_DIRS})
  target_link_libraries(${layer} PUBLIC neap_core)
endforeach()

# Neap's Lua modules are embedded in both products, and also laid out under lib/ for plain busted.
file(GLOB_RECURSE lua_modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} neap/*.lua)
list(FILTER lua_modules EXCLUDE REGEX "^neap/meta/")
set(laid_out "")
foreach(module ${lua_modules})
  set(copy ${PROJECT_BINARY_DIR}/lib/${module})
  add_custom_command(
    OUTPUT ${copy}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${copy}
    DEPENDS ${module}
    VERBATIM)
  list(APPEND laid_out ${copy})
endforeach()
neap_embed(neap_vm neap_embedded_modules ${lua_modules})

file(GLOB testing_sources CONFIGURE_DEPENDS testing/*.c)
add_library(neap_testing OBJECT ${testing_sources})
target_include_directories(neap_testing INTERFACE testing)
target_link_libraries(neap_testing PUBLIC neap_host neap_codecs neap_schema_codecs)

# The interpreter that loads this module supplies Lua. It is never unloaded, as the watchdog runs its code.
add_library(neap_module MODULE ${laid_out})
set_target_properties(neap_module PROPERTIES PREFIX "" OUTPUT_NAME core
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/neap)
target_link_libraries(neap_module PRIVATE neap_testing)
target_link_options(neap_module PRIVATE LINKER:-z,nodelete)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/allocator\\.c$")
add_executable(neap ${cli_sources})
set_target_properties(neap PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(neap PRIVATE neap_testing neap_io neap_core PkgConfig::JANSSON PkgConfig::RDKAFKA)
file(GLOB_RECURSE bundled CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/template/* neap/meta/*.lua)
neap_embed(neap neap_bundled_files ${bundled} cli/busted.lua)

# A static Lua is quicker to call. All of it is linked and exported, for the C modules that scripts load.
list(GET LUA_LIBRARIES 0 lua_library)
find_library(LUA_ARCHIVE lib${lua_library}.a HINTS ${LUA_LIBRARY_DIRS})
if(LUA_ARCHIVE)
  target_link_libraries(neap PRIVATE -Wl,--whole-archive ${LUA_ARCHIVE} -Wl,--no-whole-archive m ${CMAKE_DL_LIBS})
  set_target_properties(neap PROPERTIES ENABLE_EXPORTS ON)
else()
  target_link_libraries(neap PRIVATE PkgConfig::LUA)
endif()

# mimalloc replaces malloc in the whole process, which the sanitizers must do themselves.
find_library(MIMALLOC mimalloc)
if(MIMALLOC AND NOT NEAP_SANITIZED)
  target_sources(neap PRIVATE cli/allocator.c)
  target_link_libraries(neap PRIVATE -Wl,--push-state,--no-as-needed ${MIMALLOC} -Wl,--pop-state)
endif()

# Both products find Neap's libraries on their run path. The sanitizers' dlopen knows only that of the program, so under
# them the module has all loaded at the start.
set_property(TARGET neap APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib/neap)
set_property(TARGET neap_module APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../../neap)
add_dependencies(neap neap_libraries)
add_dependencies(neap_module neap_libraries)
if(NEAP_SANITIZED)
  get_property(libraries GLOBAL PROPERTY neap_libraries)
  target_link_libraries(neap_module PRIVATE -Wl,--push-state,--no-as-needed ${libraries} -Wl,--pop-state)
endif()

include(cli/install.cmake)
