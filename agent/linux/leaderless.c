#include "agent/linux/leaderless.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/linux/file.h"

/* Returns the descriptor of its folder, or a negative errno. */
static int open_live_thread(int process) {
    DIR *threads = file_list(process, "task");
    if (!threads)
        return -errno;
    int found = -ESRCH;
    for (const struct dirent *entry; found < 0 && (entry = readdir(threads));) {
        if (entry->d_name[0] == '.')
            continue;
        int folder = openat(dirfd(threads), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct stat_line stat;
        if (folder >= 0 && stat_read(folder, "stat", &stat) == 0 && stat.state != 'Z')
            found = folder;
        else if (folder >= 0)
            close(folder);
    }
    closedir(threads);
    return found;
}

int leaderless_open(const char *root, int32_t pid, uint64_t start_ns, struct stat_line *stat) {
    int process = proc_open_process(root, pid, start_ns, stat);
    if (process < 0 || stat->state != 'Z' || stat->columns[STAT_THREADS] <= 1)
        return process;
    int thread = open_live_thread(process);
    close(process);
    return thread;
}

static uint64_t size_in(const char *status, const char *key) {
    struct value kib = file_number_after(status, key);
    double bytes = kib.number * 1024;
    return kib.known && bytes < (double)INT64_MAX ? (uint64_t)bytes : PROCESS_UNKNOWN;
}

static void read_memory(const struct proc *proc, struct process *row) {
    char status[8192] = "";
    struct stat_line stat;
    int thread = leaderless_open(proc->root, row->pid, row->start_ns, &stat);
    if (thread >= 0) {
        (void)file_read_small(thread, "status", status, sizeof status);
        close(thread);
    }
    row->rss = size_in(status, "VmRSS:");
    row->swap = size_in(status, "VmSwap:");
    row->vsize = size_in(status, "VmSize:");
}

void leaderless_mend(const struct proc *proc, struct snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->count; i++) {
        struct process *row = &snapshot->rows[i];
        if (row->state == STATE_ZOMBIE && !process_is_zombie(row))
            read_memory(proc, row);
    }
}
