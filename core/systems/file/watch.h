/* One descriptor that becomes readable when a pipe or a followed file that ran dry may have more. */
#ifndef NEAP_FILE_WATCH_H
#define NEAP_FILE_WATCH_H

#include "lines.h"

typedef struct {
    int descriptor;
    int notifier;       /* For followed files; -1 until one is waited for. */
    int newest_watch;   /* The notifier numbers its watches upwards. */
    bool waiting;       /* Something was armed once, which a run on whole files never needs. */
    int64_t recheck_us; /* When to look at files anyway, since not every file system reports changes. */
} neap_file_watch;

bool neap_file_watch_open(neap_file_watch *watch, neap_error *error);
void neap_file_watch_close(neap_file_watch *watch);

/* Asks for one wake-up, so a reader that is left alone afterwards cannot make the loop spin. */
void neap_file_watch_arm(neap_file_watch *watch, const neap_lines *lines);
/* True if all that was armed should be read, or armed, again. */
bool neap_file_watch_fired(neap_file_watch *watch);
int64_t neap_file_watch_due_in_ms(const neap_file_watch *watch);

#endif
