#include "agent/writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uv.h>

#include "agent/memory.h"

enum {
    STDERR = 2,
    RETRY_MS = 10,
    FILE_MODE = 0644
};

struct chunk {
    struct chunk *next;
    size_t size;
    char bytes[];
};

struct writer {
    int fd;
    char *path;
    bool torn; /* the file ends in the middle of a line; only the thread uses this */
    uv_mutex_t lock;
    uv_cond_t wake;
    struct chunk *first, *last; /* `first` stays queued while it is being written */
    size_t queued_bytes, lost_lines;
    int error;
    bool overflowed, closing;
};

static size_t count_lines(const char *bytes, size_t size) {
    size_t lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += bytes[i] == '\n';
    return lines;
}

/* Leaves what could not be written in `rest`. */
static int write_all(struct writer *writer, uv_buf_t *rest) {
    while (rest->len > 0) {
        uv_fs_t request;
        int written = uv_fs_write(NULL, &request, writer->fd, rest, 1, -1, NULL);
        uv_fs_req_cleanup(&request);
        if (written == UV_EAGAIN) {
            uv_sleep(RETRY_MS);
        } else if (written <= 0) {
            return written < 0 ? written : UV_EIO;
        } else {
            writer->torn = rest->base[written - 1] != '\n';
            rest->base += written;
            rest->len -= (size_t)written;
        }
    }
    return 0;
}

static void close_file(int fd) {
    uv_fs_t request;
    uv_fs_close(NULL, &request, fd, NULL);
}

/* While the path cannot be opened, lines go to the old file, unless that has been deleted. */
static int follow_path(struct writer *writer) {
    uv_fs_t held, named, opening;
    if (!writer->path || uv_fs_fstat(NULL, &held, writer->fd, NULL) < 0 ||
        (held.statbuf.st_mode & S_IFMT) != S_IFREG)
        return 0;
    bool is_same = uv_fs_stat(NULL, &named, writer->path, NULL) == 0 &&
                   named.statbuf.st_ino == held.statbuf.st_ino &&
                   named.statbuf.st_dev == held.statbuf.st_dev;
    uv_fs_req_cleanup(&named);
    if (is_same)
        return 0;
    int flags = UV_FS_O_WRONLY | UV_FS_O_APPEND | UV_FS_O_CREAT | UV_FS_O_NONBLOCK;
    int fd = uv_fs_open(NULL, &opening, writer->path, flags, FILE_MODE, NULL);
    uv_fs_req_cleanup(&opening);
    if (fd < 0)
        return held.statbuf.st_nlink > 0 ? 0 : fd;
    close_file(writer->fd);
    writer->fd = fd;
    writer->torn = false;
    return 0;
}

/* Called with the lock, which it lets go of meanwhile. */
static void write_first(struct writer *writer) {
    struct chunk *chunk = writer->first;
    uv_mutex_unlock(&writer->lock);
    int error = follow_path(writer);
    /* A line that a full disk cut short must not spoil the next one too. */
    uv_buf_t ending = uv_buf_init("\n", writer->torn);
    uv_buf_t rest = uv_buf_init(chunk->bytes, (unsigned)chunk->size);
    if (!error)
        error = write_all(writer, &ending);
    if (!error)
        error = write_all(writer, &rest);
    uv_mutex_lock(&writer->lock);
    writer->error = error;
    writer->lost_lines += count_lines(rest.base, rest.len);
    writer->queued_bytes -= chunk->size;
    writer->first = chunk->next;
    free(chunk);
}

static void destroy(struct writer *writer) {
    if (writer->fd > STDERR)
        close_file(writer->fd);
    free(writer->path);
    uv_cond_destroy(&writer->wake);
    uv_mutex_destroy(&writer->lock);
    free(writer);
}

static void *work(void *argument) {
    struct writer *writer = argument;
    uv_mutex_lock(&writer->lock);
    while (writer->first || !writer->closing) {
        if (writer->first)
            write_first(writer);
        else
            uv_cond_wait(&writer->wake, &writer->lock);
    }
    uv_mutex_unlock(&writer->lock);
    destroy(writer);
    return NULL;
}

int writer_open(struct writer **writer, int fd, const char *path) {
    struct writer *opened = memory_new(1, sizeof *opened);
    opened->fd = fd;
    opened->path = path ? memory_copy(path, strlen(path)) : NULL;
    uv_mutex_init(&opened->lock);
    uv_cond_init(&opened->wake);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, work, opened);
    if (error) {
        destroy(opened);
        return -error;
    }
    pthread_detach(thread);
    *writer = opened;
    return 0;
}

void writer_add(struct writer *writer, const char *lines, size_t size) {
    uv_mutex_lock(&writer->lock);
    if (writer->queued_bytes >= WRITER_QUEUE_BYTES) {
        writer->overflowed = true;
        writer->lost_lines += count_lines(lines, size);
    } else if (size > 0) {
        struct chunk *chunk = memory_resize(NULL, 1, sizeof *chunk + size);
        *chunk = (struct chunk){.size = size};
        memcpy(chunk->bytes, lines, size);
        *(writer->first ? &writer->last->next : &writer->first) = chunk;
        writer->last = chunk;
        writer->queued_bytes += size;
        uv_cond_signal(&writer->wake);
    }
    uv_mutex_unlock(&writer->lock);
}

bool writer_is_idle(struct writer *writer) {
    uv_mutex_lock(&writer->lock);
    bool idle = !writer->first;
    uv_mutex_unlock(&writer->lock);
    return idle;
}

struct writer_report writer_report(struct writer *writer) {
    uv_mutex_lock(&writer->lock);
    struct writer_report report = {writer->lost_lines,
                                   writer->overflowed ? UV_ENOBUFS : writer->error};
    writer->lost_lines = 0;
    writer->overflowed = writer->overflowed && writer->first;
    uv_mutex_unlock(&writer->lock);
    return report;
}

void writer_close(struct writer *writer) {
    uv_mutex_lock(&writer->lock);
    writer->closing = true;
    uv_cond_signal(&writer->wake);
    uv_mutex_unlock(&writer->lock);
}
