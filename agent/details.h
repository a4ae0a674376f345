/* Reads one field of many processes, whatever it costs. */
#pragma once

#include "agent/source.h"

/* Gives a value for each process. The caller frees the array. Its bytes are borrowed, until the
 * next read or scan of the source. Waits briefly at most. */
struct value *details_read(const struct selection *processes, enum field field);

/* Whether a field of this process was late, since the last scan. */
bool details_were_late(const struct source *source, const struct process *process);

/* How many reads were refused for lack of privilege, since the last call. */
size_t details_take_denied(struct source *source);

/* Makes later reads fresh. */
void details_expire(struct source *source);

/* Takes NULL too. */
void details_free(struct details *details);
