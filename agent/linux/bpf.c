/* The source for a privileged agent: loads the programs of tasks.bpf.c, and runs them. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "agent/linux/bpf_record.h"
#include "agent/linux/bpf_scan.h"
#include "agent/linux/file.h"
#include "agent/linux/leaderless.h"
#include "agent/linux/proc.h"
#include "agent/linux/wire.bpf.h"
#include "agent/memory.h"

extern const unsigned char tasks_object[];
extern const size_t tasks_object_size;

static const char *const PROBES[] = {"on_free", "on_exit", "on_exec", "on_fork"};
#define PROBE_COUNT (sizeof PROBES / sizeof *PROBES)

struct bpf {
    struct proc proc;
    struct bpf_object *object;
    struct bpf_link *iterator, *probes[PROBE_COUNT];
    struct ring_buffer *ring;
    uint64_t lost;
    record_handler *handler;
    void *handler_context;
};

static int bpf_scan(struct source *source, struct snapshot *previous, struct snapshot *snapshot) {
    (void)previous;
    int iterator = bpf_iter_create(bpf_link__fd(((struct bpf *)source)->iterator));
    if (iterator < 0)
        return iterator;
    proc_make_room(snapshot);
    int error = bpf_scan_read(iterator, snapshot);
    close(iterator);
    leaderless_mend((struct proc *)source, snapshot);
    return error;
}

static struct bpf_link *attach(const struct bpf *bpf, const char *name) {
    return bpf_program__attach(bpf_object__find_program_by_name(bpf->object, name));
}

static int on_record(void *context, void *bytes, size_t size) {
    const struct bpf *bpf = context;
    bpf_record_deliver(bytes, size, bpf->handler, bpf->handler_context);
    return 0;
}

/* The probes need to know the agent's pid namespace, which the iterator notes as it starts. */
static int start_iterator_once(const struct bpf *bpf) {
    int iterator = bpf_iter_create(bpf_link__fd(bpf->iterator));
    if (iterator < 0)
        return iterator;
    char byte;
    int error = read(iterator, &byte, 1) < 0 ? -errno : 0;
    close(iterator);
    return error;
}

static int bpf_follow(struct source *source, int *descriptor) {
    struct bpf *bpf = (struct bpf *)source;
    int error = start_iterator_once(bpf);
    if (error)
        return error;
    int map = bpf_object__find_map_fd_by_name(bpf->object, "ring");
    if (!bpf->ring)
        bpf->ring = ring_buffer__new(map, on_record, bpf, NULL);
    if (!bpf->ring)
        return -errno;
    /* The last event first, so that no life has a beginning and no end. */
    for (size_t i = 0; i < PROBE_COUNT; i++) {
        if (!bpf->probes[i])
            bpf->probes[i] = attach(bpf, PROBES[i]);
        if (!bpf->probes[i])
            return -errno;
    }
    *descriptor = map;
    return 0;
}

static uint64_t bpf_drain(struct source *source, record_handler *handler, void *context) {
    struct bpf *bpf = (struct bpf *)source;
    bpf->handler = handler;
    bpf->handler_context = context;
    ring_buffer__consume(bpf->ring);

    struct wire_state state = {.lost = bpf->lost};
    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(bpf->object, ".bss"), &(int){0}, &state);
    uint64_t lost = state.lost - bpf->lost;
    bpf->lost = state.lost;
    return lost;
}

static void bpf_close(struct source *source) {
    struct bpf *bpf = (struct bpf *)source;
    for (size_t i = 0; i < PROBE_COUNT; i++)
        bpf_link__destroy(bpf->probes[i]);
    bpf_link__destroy(bpf->iterator);
    ring_buffer__free(bpf->ring);
    bpf_object__close(bpf->object);
    proc_destroy(&bpf->proc);
    free(bpf);
}

static int load(struct bpf *bpf) {
    /* libbpf's account of a refusal runs to pages, which only a maintainer wants. */
    if (!getenv("AGENT_BPF_DEBUG"))
        libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "agent");
    bpf->object = bpf_object__open_mem(tasks_object, tasks_object_size, &options);
    if (!bpf->object)
        return -errno;
    int error = bpf_object__load(bpf->object);
    /* Loading parses all the kernel's types, and malloc would keep those megabytes. */
    malloc_trim(0);
    if (error)
        return error;
    bpf->iterator = attach(bpf, "scan");
    return bpf->iterator ? 0 : -errno;
}

/* In a time namespace, /proc shifts start times and the kernel's own structures do not. */
static bool boot_clock_is_shifted(void) {
    char offsets[256];
    if (file_read_small(AT_FDCWD, "/proc/self/timens_offsets", offsets, sizeof offsets) <= 0)
        return false;
    struct value shift = file_number_after(offsets, "boottime");
    return !shift.known || shift.number != 0;
}

static const char *find_obstacle(const struct bpf *bpf) {
    if (!bpf->proc.is_own)
        return "the procfs in use does not show the agent's own pid namespace";
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        return "the kernel has no BTF (/sys/kernel/btf/vmlinux is missing)";
    return boot_clock_is_shifted() ? "the agent runs in a time namespace" : NULL;
}

struct source *bpf_open(const char *root, char *problem) {
    static const struct source_methods methods = {
        .name = "bpf",
        .now = proc_now,
        .boot_time = proc_boot_time,
        .scan = bpf_scan,
        .read = proc_read,
        .signal = proc_signal,
        .follow = bpf_follow,
        .drain = bpf_drain,
        .close = bpf_close,
    };
    struct bpf *bpf = memory_new(1, sizeof *bpf);
    (void)proc_init(&bpf->proc, &methods, root);
    const char *obstacle = find_obstacle(bpf);
    int error = obstacle ? 0 : load(bpf);
    if (!obstacle && !error)
        return &bpf->proc.source;

    if (error == -EPERM)
        obstacle = "not permitted; it needs root, or CAP_BPF and CAP_PERFMON";
    if (obstacle)
        (void)snprintf(problem, SOURCE_PROBLEM_SIZE, "%s", obstacle);
    else
        (void)snprintf(problem, SOURCE_PROBLEM_SIZE,
                       "the kernel refused the programs (%s); they need Linux 5.8 or later, and "
                       "AGENT_BPF_DEBUG=1 shows more",
                       uv_strerror(error));
    bpf_close(&bpf->proc.source);
    return NULL;
}
