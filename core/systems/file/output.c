#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "disk.h"
#include "neap/log.h"

#define WRITE_BYTES (64 * NEAP_KIB)

static int open_for_writing(const char *path)
{
    /* A regular file is read too, for its fingerprint. Opened that way, a pipe would never seem closed. */
    struct stat status;
    bool regular = stat(path, &status) != 0 || S_ISREG(status.st_mode);
    return open(path, (regular ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
}

static int standard_descriptor(const char *path)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

neap_file_output *neap_file_output_open(const char *path, neap_error *error)
{
    int standard = standard_descriptor(path);
    neap_file_output *output = neap_alloc(1, sizeof *output);
    output->is_standard = standard >= 0;
    output->name = neap_strdup(standard == STDOUT_FILENO ? "standard output" : path);
    /* A copy, because the command goes on to point descriptor 1 at the log. */
    output->descriptor =
        output->is_standard ? fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : open_for_writing(path);
    if (output->descriptor >= 0 && fstat(output->descriptor, &output->identity) == 0)
        return output;
    neap_error_set(error, "cannot write to %s: %s", output->name, strerror(errno));
    neap_file_output_close(output);
    return NULL;
}

void neap_file_output_close(neap_file_output *output)
{
    if (output->descriptor >= 0)
        close(output->descriptor);
    neap_buffer_free(&output->pending);
    free(output->name);
    free(output);
}

static bool refuse_write(neap_file_output *output, neap_error *error)
{
    output->failed = true;
    output->pipe_closed = errno == EPIPE;
    if (output->pipe_closed)
        return neap_fail(error, "%s", "");
    return neap_fail(error, "cannot write to %s: %s", output->name, strerror(errno));
}

bool neap_file_output_resume(neap_file_output *output, neap_file_checkpoint *checkpoint, const char *id,
                             int32_t partition, neap_error *error)
{
    char *path = realpath(output->name, NULL);
    if (!path)
        return refuse_write(output, error);
    const neap_part *part = output->part =
        neap_checkpoint_file_output(checkpoint, id, partition, path, output->identity.st_size == 0);
    free(path);
    int64_t length = output->committed_length = part->progress.byte;
    if (length == 0)
        return true;
    uint64_t fingerprint;
    bool long_enough = neap_disk_fingerprint(output->descriptor, length, &fingerprint);
    if (!long_enough || fingerprint != part->progress.fingerprint)
        return neap_fail(error,
                         "%s %s since the last run, which had written %" PRId64 " bytes of '%s'. Put that "
                         "file back, name a new file for the rest, or use another --state-dir to start over",
                         output->name, long_enough ? "was replaced or edited" : "was removed or has shrunk",
                         length, part->id);
    if (output->identity.st_size > length)
        neap_log(NEAP_LOG_INFO, "%s: cutting off the %" PRId64 " bytes after the checkpoint", output->name,
                 output->identity.st_size - length);
    return true;
}

bool neap_file_output_rewind(neap_file_output *output, neap_error *error)
{
    output->pending.size = 0;
    if (!output->part)
        return true;
    output->length = output->committed_length;
    return ftruncate(output->descriptor, output->length) == 0 || refuse_write(output, error);
}

bool neap_file_output_flush(neap_file_output *output, neap_error *error)
{
    neap_bytes lines = neap_buffer_bytes(&output->pending);
    output->pending.size = 0;
    output->length += (int64_t)lines.size;
    return output->failed || neap_disk_write(output->descriptor, lines) || refuse_write(output, error);
}

bool neap_file_output_write(neap_file_output *output, const neap_line_printer *printer,
                            const neap_record *record, neap_error *error)
{
    neap_line_print(printer, record, &output->pending);
    return output->pending.size < WRITE_BYTES || neap_file_output_flush(output, error);
}

bool neap_file_output_commit(neap_file_output *output, bool durable, neap_error *error)
{
    if (!neap_file_output_flush(output, error))
        return false;
    if (durable && output->part && output->length != output->committed_length) {
        if (fdatasync(output->descriptor) != 0 ||
            (output->committed_length == 0 && !neap_disk_sync_name(output->part->metadata)))
            return refuse_write(output, error);
        if (lseek(output->descriptor, 0, SEEK_END) != output->length ||
            !neap_part_record_progress(output->part, output->descriptor,
                                       (neap_file_progress){.byte = output->length}))
            return neap_fail(error, "another program changed %s while the job was writing it", output->name);
    }
    output->committed_length = output->length;
    return true;
}
