# Refuses the imports that a layer's include path cannot: a header of include/ that is not in ALLOWED, and a path
# that leaves the folder.
cmake_policy(VERSION 3.18)
foreach(file ${FILES})
  file(STRINGS ${file} lines REGEX "^[ \t]*#[ \t]*include.*(neap/|\\.\\./)")
  foreach(line ${lines})
    if(line MATCHES "\\.\\./" OR NOT (line MATCHES "[<\"]neap/([a-z_]+)\\.h" AND CMAKE_MATCH_1 IN_LIST ALLOWED))
      message(FATAL_ERROR "${file}: ${line} goes against the direction of imports; see docs/architecture.md")
    endif()
  endforeach()
endforeach()
