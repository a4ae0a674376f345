/* A process whose main thread has exited. Its memory and files show only under its other threads.
 */
#pragma once

#include "agent/linux/proc.h"

/* As proc_open_process, but for such a process it opens the folder of a thread that lives. */
int leaderless_open(const char *root, int32_t pid, uint64_t start_ns, struct stat_line *stat);

/* Gives each such row its memory, where a scan found none. */
void leaderless_mend(const struct proc *proc, struct snapshot *snapshot);
