/* Writes lines to a file from a thread of its own, so that a stalled pipe, a paused terminal or a
 * dead mount holds up nobody. libuv's pool would not do: a stuck worker hangs exit(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    WRITER_QUEUE_BYTES = 8 << 20 /* with this much waiting, further lines are dropped */
};

struct writer;

struct writer_report {
    size_t lost_lines; /* since the last report */
    int error;         /* of the last write, or UV_ENOBUFS from a drop until it has caught up */
};

/* Takes over `fd`, unless it is stdout or stderr. If it is a regular file and `path` is not NULL,
 * the path is opened anew whenever it has come to name another file or none, as after logrotate.
 * Returns zero or a negative error. */
int writer_open(struct writer **writer, int fd, const char *path);

/* Queues a copy of whole lines. Never blocks. */
void writer_add(struct writer *writer, const char *lines, size_t size);

bool writer_is_idle(struct writer *writer);

struct writer_report writer_report(struct writer *writer);

/* Never blocks: the thread writes what is queued, then closes the file and frees the writer. */
void writer_close(struct writer *writer);
