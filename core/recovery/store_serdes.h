/* A store remembers its serdes, since its entries would be misread with others. The checkpoint metadata holds
 * them.
 *
 * An empty store may take any. Otherwise the config must vouch that the job's serde reads what the earlier
 * one wrote: stores.<name>.value.was, or stores.<name>.key.was, lists the earlier ones. Both functions fail
 * with a remedy. */
#ifndef NEAP_STORE_SERDES_H
#define NEAP_STORE_SERDES_H

#include "checkpoint_metadata.h"

/* Before a restore, by what the committed offsets' metadata says, which may be nothing. */
bool neap_store_serdes_check_early(const neap_job *job, const json_t *checkpoint, neap_error *error);

/* For a restored store, and the metadata that it was last written with. Where that names no serdes, the store
 * is refused only if the job's cannot have written any of its first entries. */
bool neap_store_serdes_check(const neap_job *job, const neap_store_spec *spec, neap_store *store,
                             const json_t *metadata, neap_error *error);

#endif
