/* What a person at a terminal sees of a run: a line of progress, and a closing summary. */
#ifndef NEAP_CLI_PROGRESS_H
#define NEAP_CLI_PROGRESS_H

#include "neap/container.h"

typedef struct {
    bool on_terminal; /* Without it, nothing is shown. */
    bool has_line;    /* The line would not get mixed up with the job's output. */
    bool bounded;
    int64_t began_ms, next_ms;
} neap_progress;

/* Call it while standard output is still the real one. */
neap_progress neap_progress_begin(const neap_job *job, bool bounded, bool prints_data, int64_t now_ms);
/* Redraws the line if that is due. Returns when to call again at the latest. */
int64_t neap_progress_update(neap_progress *progress, neap_container *container, int64_t now_ms);
void neap_progress_end(neap_progress *progress, neap_container *container, bool with_summary, int64_t now_ms);

#endif
