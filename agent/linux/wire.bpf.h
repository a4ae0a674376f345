/* What the BPF programs write, and the agent reads. */
#pragma once

#include <linux/types.h>

/* The kernel's exact run time, and the tick samples that tell how to divide it. */
struct wire_cpu {
    __u64 runtime, user, system;
};

/* The iterator writes one for each thread. A leader's is followed by a wire_process. */
struct wire_thread {
    __s32 tid, pid;
    __u64 is_leader;
    struct wire_cpu own;
    struct wire_cpu dead; /* of the process's threads that have ended */
};

struct wire_process {
    __u64 start_ns;
    __u64 rss_pages, swap_pages, vsize_pages;
    __s32 host_pid, ppid;
    __u32 threads, image, flags, state, exit_state, wait_status;
    char comm[16];
};

enum wire_kind {
    WIRE_FORK,
    WIRE_EXEC,
    WIRE_EXIT,
    WIRE_FINAL,
};

enum {
    WIRE_RING_SIZE = 1 << 20,
    WIRE_ARGS_LIMIT = 1024,
    WIRE_EXE_LIMIT = 512,
};

/* A record in the ring. A final one ends before `pid`. An exec's is followed by the arguments, and
 * then by the parts of the program's path, last first, each ended by a NUL. */
struct wire_record {
    __u32 kind;
    __s32 host_pid;
    __u64 start_ns, time_ns;
    struct wire_cpu cpu;

    __s32 pid, ppid, parent_host_pid;
    __u32 image;
    __u64 parent_start_ns;
    __u32 uid, flags, wait_status;
    __u16 args_size, exe_size;
    char comm[16];
};

/* The programs' only variable. */
struct wire_state {
    __u64 lost;
    __u64 namespace; /* the address of the agent's pid namespace */
    __u64 level;     /* and its depth */
};
