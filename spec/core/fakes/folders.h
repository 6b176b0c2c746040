/* For the folders that tests make. */
#ifndef NEAP_SPEC_FOLDERS_H
#define NEAP_SPEC_FOLDERS_H

/* With all that is in it. Gives 0 on success. */
int folder_remove(const char *path);

#endif
