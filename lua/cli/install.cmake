# What `cmake --install` lays out, and the Debian package that `cpack` makes of it.
set(share ${CMAKE_CURRENT_LIST_DIR}/share)
install(TARGETS neap RUNTIME DESTINATION bin)
install(FILES ${share}/neap.1 DESTINATION share/man/man1)
install(FILES ${share}/neap.bash DESTINATION share/bash-completion/completions RENAME neap)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/neap)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/neap)
install(DIRECTORY neap/meta DESTINATION share/neap)

# Under /usr and /usr/local, these two are on Lua 5.4's default paths, so plain busted finds them.
install(TARGETS neap_module LIBRARY DESTINATION lib/lua/5.4/neap)
install(DIRECTORY neap DESTINATION share/lua/5.4 PATTERN meta EXCLUDE)

# The prefix is known only when installing.
install(CODE "set(zsh_completion \"${share}/neap.zsh\")")
install(CODE [[
  set(prefix "${CMAKE_INSTALL_PREFIX}")
  set(zsh_folder site-functions)
  if(prefix MATCHES "/usr$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()
  file(INSTALL "${zsh_completion}" DESTINATION "${prefix}/share/zsh/${zsh_folder}" RENAME _neap)

  if(NOT prefix MATCHES "/usr(/local)?$")
    message(STATUS "For plain busted to find Neap under this prefix (`neap test` needs neither):\n"
                   "   export LUA_PATH_5_4='${prefix}/share/lua/5.4/?.lua;${prefix}/share/lua/5.4/?/init.lua;;'\n"
                   "   export LUA_CPATH_5_4='${prefix}/lib/lua/5.4/?.so;;'")
  endif()
]])

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Neap project")
set(CPACK_PACKAGE_DESCRIPTION "Neap runs stateful stream-processing jobs on Kafka, or on plain files.
Its core is in C, and its tasks are Lua scripts that can be reloaded while a job runs.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "lua5.4, lua-busted, tzdata")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS kcat)
include(CPack)
