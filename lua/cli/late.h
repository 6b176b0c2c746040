/* The part of a bounded run's summary that tells of late messages. */
#ifndef NEAP_CLI_LATE_H
#define NEAP_CLI_LATE_H

#include "neap/container.h"
#include "options.h"

/* Says how many there were and where they went, if there were any. Results lack them, so where no summary is
 * shown this is a warning in the log. */
void neap_report_late(neap_container *container, const neap_options *options, bool on_terminal);

#endif
