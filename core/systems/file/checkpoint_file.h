/* All that a run on files must remember, and the one file that holds it. docs/formats.md has the layout. */
#ifndef NEAP_FILE_CHECKPOINT_H
#define NEAP_FILE_CHECKPOINT_H

#include "neap/error.h"
#include "neap/record.h"

/* Version 1 has the same layout, but goes with older local copies. */
#define NEAP_CHECKPOINT_VERSION 2

/* Stored as numbers: add only at the end. */
typedef enum {
    NEAP_PART_INPUT,
    NEAP_PART_QUEUE,
    NEAP_PART_CHANGELOG,
    NEAP_PART_OUTPUT,
    NEAP_PART_DUMP
} neap_part_kind;

/* How far a file had been read or written. An output has only the first two fields, and a pipe the last two.
 * A partition of a dump has the offset after its last record as `reached`, and that record's `fingerprint`.
 */
typedef struct {
    int64_t byte;
    uint64_t fingerprint; /* Of the file up to `byte`. */
    int64_t line;         /* This and `mid_line` are as in neap_line_mark. */
    bool mid_line;
    int64_t reached;         /* How many records before the committed offset the input was seen to have. */
    uint64_t first_checksum; /* Of its first record, which is all that a pipe can be known by. */
} neap_file_progress;

/* One partition of one stream. */
typedef struct neap_part {
    struct neap_part *next;
    neap_part_kind kind;
    char *id;
    int32_t partition;

    int64_t offset; /* Inputs and queues: the committed one, or -1. */
    char *metadata; /* What was committed with it, or an output's path. May be NULL. */
    neap_file_progress progress;

    int64_t oldest, end; /* Queues and changelogs: the offsets that `records` spans. */
    neap_buffer records; /* See neap_stored_next. */
} neap_part;

/* Zeroed is that of a first run. Parts that the job no longer has are kept, in case it goes back to them. */
typedef struct {
    int64_t horizon;      /* Counts the runs that had something new to read. */
    uint64_t input_bytes; /* What the last run saw in its input files at its start. */
    neap_part *parts;
} neap_file_checkpoint;

/* Finds the part, or adds an empty one. It stays where it is until the checkpoint is freed. */
neap_part *neap_checkpoint_file_part(neap_file_checkpoint *checkpoint, neap_part_kind kind, const char *id,
                                     int32_t partition);
/* The same for the output that is written to `path`, a real path. */
neap_part *neap_checkpoint_file_output(neap_file_checkpoint *checkpoint, const char *id, int32_t partition,
                                       const char *path, bool is_empty);
/* A run that resumes over the same files keeps its horizon, so it does just what the killed one would have.
 */
void neap_checkpoint_file_begin_run(neap_file_checkpoint *checkpoint, uint64_t input_bytes, bool piped);
void neap_checkpoint_file_free(neap_file_checkpoint *checkpoint);

void neap_checkpoint_file_encode(const neap_file_checkpoint *checkpoint, neap_buffer *out);
/* Into a zeroed checkpoint, which the caller frees either way. */
bool neap_checkpoint_file_decode(neap_file_checkpoint *checkpoint, neap_bytes bytes, neap_error *error);
/* A folder with no checkpoint leaves it zeroed. */
bool neap_checkpoint_file_load(neap_file_checkpoint *checkpoint, const char *folder, neap_error *error);
/* After a crash the folder holds the old checkpoint or the new, whole. */
bool neap_checkpoint_file_save(const neap_file_checkpoint *checkpoint, const char *folder, neap_error *error);

void neap_part_commit(neap_part *part, int64_t offset, const char *metadata);
/* Takes the fingerprint itself, from the file at `descriptor`. False if that is too short. */
bool neap_part_record_progress(neap_part *part, int descriptor, neap_file_progress progress);
/* Stores the record's key, value, headers and timestamp. */
void neap_part_append(neap_part *part, const neap_record *record);
/* Makes room for about so many bytes of records at once. */
void neap_part_reserve(neap_part *part, size_t bytes);
/* Keeps only the records from `oldest` up to `end`, whose bytes are `kept`. */
void neap_part_trim(neap_part *part, int64_t oldest, int64_t end, neap_bytes kept);
/* Takes the first record off `records`; false if there is no whole one. Its key and value borrow from them.
 * Its headers replace the contents of `headers`, or are left out if that is NULL. */
bool neap_stored_next(neap_bytes *records, neap_record *record, neap_buffer *headers);

#endif
