/* The folder in which one container keeps its local state. A lock holds it until it is released or the
 * process ends. */
#ifndef NEAP_STATE_FOLDER_H
#define NEAP_STATE_FOLDER_H

#include "neap/error.h"
#include "neap/text.h"

typedef struct {
    char *path;
    /* Each claim has a new id, so that two copies of one folder cannot share one. */
    char id[NEAP_ID_SIZE];
    char previous_id[NEAP_ID_SIZE]; /* That of the claim before; empty if there was none. */
    int lock;
} neap_state_folder;

/* Takes <root>/<group>/<N>, creating what is missing. With `shared`, N is the lowest that no other process
 * holds; without, it is 0, and a second claim fails. Never waits. Refuses a folder of a newer format. */
bool neap_state_folder_claim(neap_state_folder *folder, const char *root, const char *group, bool shared,
                             neap_error *error);
void neap_state_folder_release(neap_state_folder *folder);

#endif
