# Writes OUTPUT, a C file that holds the text files in FILES, a list of paths relative to ROOT.
set(entries "")
foreach(path ${FILES})
  file(READ ${ROOT}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  string(APPEND entries "    {\"${path}\", \"${text}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cli/files.h\"\n\n"
                     "const neap_bundled_file neap_bundled_files[] = {\n${entries}    {NULL, NULL},\n};\n")
