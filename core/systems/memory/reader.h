/* Reads one log of a memory cluster. All but the first are the system's methods of the same names. */
#ifndef NEAP_MEMORY_READER_H
#define NEAP_MEMORY_READER_H

#include "cluster.h"

neap_reader *neap_memory_open(const neap_cluster *cluster, const neap_faults *faults, const memory_log *log,
                              int source, bool is_input, int64_t offset);
void neap_memory_close(neap_system *system, neap_reader *handle);
neap_read neap_memory_peek(neap_reader *handle, const neap_record **record);
void neap_memory_pop(neap_reader *handle);
int64_t neap_memory_position(neap_reader *handle);
int64_t neap_memory_lag(neap_reader *handle);

#endif
