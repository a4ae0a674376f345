#include "agent/linux/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/users.h"
#include "agent/memory.h"
#include "agent/reader.h"
#include "agent/system.h"

int proc_init(struct proc *proc, const struct source_methods *methods, const char *root) {
    root = root ? root : "/proc";
    *proc = (struct proc){
        .source = {.methods = methods},
        .root = memory_copy(root, strlen(root)),
        .reader = reader_new(),
        .users = users_new(),
    };
    int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    struct statfs filesystem;
    char self[16] = "";
    if (fstatfs(folder, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC &&
        readlinkat(folder, "self", self, sizeof self - 1) > 0)
        proc->source.own_pid = (int32_t)strtol(self, NULL, 10);
    proc->is_own = proc->source.own_pid == getpid();
    close(folder);
    return 0;
}

void proc_destroy(struct proc *proc) {
    reader_free(proc->reader);
    users_free(proc->users);
    ports_forget(&proc->ports);
    free(proc->root);
}

int proc_open_process(const char *root, int32_t pid, uint64_t start_ns, struct stat_line *stat) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%d", root, pid);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    int error = stat_read(folder, "stat", stat);
    if (!error && stat->columns[STAT_START] != start_ns / STAT_NS_PER_TICK)
        error = -ESRCH;
    if (error)
        close(folder);
    return error ? error : folder;
}

uint64_t proc_now(struct source *source) {
    (void)source;
    return system_boot_clock();
}

double proc_boot_time(struct source *source) {
    (void)source;
    return ((double)system_wall_clock() - (double)system_boot_clock()) / 1e9;
}

int proc_signal(struct source *source, const struct process *process, int signal) {
    struct stat_line stat;
    int folder =
        proc_open_process(((struct proc *)source)->root, process->pid, process->start_ns, &stat);
    if (folder < 0)
        return folder;
    /* The kernel takes that folder as a pidfd, and refuses one that is only laid out like it. */
    int error = syscall(SYS_pidfd_send_signal, folder, signal, NULL, 0) == 0 ? 0 : -errno;
    close(folder);
    return error == -EBADF ? -ENOTSUP : error;
}

void proc_make_room(const struct snapshot *snapshot) {
    size_t into_page = (uintptr_t)snapshot->rows % (size_t)getpagesize();
    size_t size = snapshot->capacity * sizeof *snapshot->rows;
    /* Before Linux 5.14 this fails, and the pages come one by one. */
    (void)madvise((char *)snapshot->rows - into_page, into_page + size, MADV_POPULATE_WRITE);
}
