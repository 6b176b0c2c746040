# Writes OUTPUT, a C file that holds the Lua modules in MODULES, a list of paths relative to ROOT.
set(arrays "")
set(entries "")
set(index 0)
foreach(path ${MODULES})
  string(REGEX REPLACE "(/init)?\\.lua$" "" name ${path})
  string(REPLACE "/" "." name ${name})
  file(READ ${ROOT}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char module_${index}[] = {${bytes}0};\n"
                       "static neap_buffer compiled_${index};\n")
  string(APPEND entries "    {\"${name}\", \"@${path}\", module_${index}, sizeof module_${index} - 1, "
                        "&compiled_${index}},\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE ${OUTPUT} "#include \"host/embedded.h\"\n\n${arrays}\n"
                     "const neap_embedded neap_embedded_modules[] = {\n${entries}    {0},\n};\n")
