/* Text files that the build puts inside the program. Each call of CMake's neap_embed makes one array. */
#ifndef NEAP_EMBEDDED_H
#define NEAP_EMBEDDED_H

typedef struct {
    const char *path; /* Null ends the array. */
    const char *text;
} neap_embedded_file;

#endif
