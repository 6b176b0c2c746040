/* Finds the files that a job's schema needs. A name that is not yet defined where it is used is looked for in
 * FULL.NAME.avsc, and then in NAME.avsc, beside the file that uses it. */
#ifndef NEAP_AVRO_GATHER_H
#define NEAP_AVRO_GATHER_H

#include "neap/schema.h"

bool neap_avro_gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                      neap_error *error);

#endif
