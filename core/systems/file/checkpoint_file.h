/* All that a run on files must remember, and the one file that holds it. docs/formats.md has the layout. */
#ifndef NEAP_FILE_CHECKPOINT_H
#define NEAP_FILE_CHECKPOINT_H

#include "lines.h"
#include "neap/record.h"

/* Version 1 has the same layout, but goes with older local copies. */
#define NEAP_CHECKPOINT_VERSION 2

/* Stored as numbers: add only at the end. */
typedef enum { NEAP_PART_INPUT, NEAP_PART_QUEUE, NEAP_PART_CHANGELOG, NEAP_PART_OUTPUT } neap_part_kind;

/* One partition of one stream. */
typedef struct neap_part {
    struct neap_part *next;
    neap_part_kind kind;
    char *id;
    int32_t partition;

    int64_t offset; /* Inputs and queues: the committed one, or -1. */
    char *note;     /* The metadata committed with it, or an output's path. May be NULL. */

    /* Where `offset` is in an input's file (zeroed for a pipe), or in `byte` alone an output's length. */
    neap_line_mark mark;
    uint64_t fingerprint;    /* Of the file up to `mark`. */
    int64_t reached;         /* How many records before `offset` an input was seen to have. */
    uint64_t first_checksum; /* Of an input's first record, which is all that a pipe can be known by. */

    int64_t oldest, end; /* Queues and changelogs: the offsets that `records` spans. */
    neap_buffer records; /* See neap_stored_append. */
} neap_part;

/* Zeroed is that of a first run. Parts that the job no longer has are kept, in case it goes back to them. */
typedef struct {
    int64_t horizon;      /* Counts the runs that had something new to read. */
    uint64_t input_bytes; /* What the last run saw in its input files at its start. */
    neap_part *parts;
} neap_file_checkpoint;

/* Finds the part, or adds an empty one. It stays where it is until the checkpoint is freed. */
neap_part *neap_checkpoint_part(neap_file_checkpoint *checkpoint, neap_part_kind kind, const char *id,
                                int32_t partition);
void neap_checkpoint_free(neap_file_checkpoint *checkpoint);

void neap_checkpoint_encode(const neap_file_checkpoint *checkpoint, neap_buffer *out);
/* Into a zeroed checkpoint, which the caller frees either way. */
bool neap_checkpoint_decode(neap_file_checkpoint *checkpoint, neap_bytes bytes, neap_error *error);
/* A folder with no checkpoint leaves it zeroed. */
bool neap_checkpoint_load(neap_file_checkpoint *checkpoint, const char *folder, neap_error *error);
/* After a crash the folder holds the old checkpoint or the new, whole. */
bool neap_checkpoint_save(const neap_file_checkpoint *checkpoint, const char *folder, neap_error *error);

/* A record's key, value, headers and timestamp, as stored. */
void neap_stored_append(neap_buffer *records, const neap_record *record);
/* Takes the first record off `records`; false if there is no whole one. Its key and value borrow from them.
 * Its headers replace the contents of `headers`, or are left out if that is NULL. */
bool neap_stored_next(neap_bytes *records, neap_record *record, neap_buffer *headers);

#endif
