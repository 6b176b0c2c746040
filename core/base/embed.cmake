# Writes OUTPUT, a C file whose array NAME holds the text files in FILES, a list of paths relative to ROOT.
set(entries "")
foreach(path ${FILES})
  file(READ ${ROOT}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  string(APPEND entries "    {\"${path}\", \"${text}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"neap/embedded.h\"\n\n"
                     "const neap_embedded_file ${NAME}[] = {\n${entries}    {0},\n};\n")
