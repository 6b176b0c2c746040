/* Times to and from text, in a zone. Neither the process's environment nor its locale plays a part. Only the
 * loop's thread calls these.
 *
 * A format is strftime's, as docs/helpers.md lists it, or nil for RFC 3339. Years run from 0 to 9999. An
 * error says whether the format or the text is at fault, and does not quote the text. */
#ifndef NEAP_TIME_TEXT_H
#define NEAP_TIME_TEXT_H

#include "neap/bytes.h"
#include "neap/calendar.h"

/* Appends to `out`. */
bool neap_time_format(const neap_zone *zone, neap_bytes format, int64_t ms, neap_buffer *out,
                      neap_error *error);
/* Text with no offset is a local time of `zone`. If the clocks skipped or repeated that time, it has the
 * offset from before the change. With no format `zone` may be NULL, and such text is then an error. */
bool neap_time_parse(const neap_zone *zone, neap_bytes format, neap_bytes text, int64_t *ms,
                     neap_error *error);

#endif
