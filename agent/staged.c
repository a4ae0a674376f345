#include "agent/staged.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/memory.h"

struct actor {
    struct process row;
    struct value *details; /* FIELD_COUNT of them, or NULL */
};

struct staged {
    struct source source;
    uint64_t now_ns;
    int error;
    struct actor *actors; /* sorted by pid */
    size_t actor_count, actor_capacity;
    struct record *records;
    size_t record_count, record_capacity;
    uint64_t lost;
};

static struct staged *staged_of(struct source *source) {
    return (struct staged *)source;
}

/* Where `pid` is, or belongs. */
static size_t place_of(const struct staged *staged, int32_t pid) {
    size_t low = 0, high = staged->actor_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (staged->actors[middle].row.pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct actor *find(struct staged *staged, int32_t pid) {
    size_t place = place_of(staged, pid);
    bool found = place < staged->actor_count && staged->actors[place].row.pid == pid;
    return found ? &staged->actors[place] : NULL;
}

static struct value copy_value(struct value value) {
    if (value.bytes)
        value.bytes = memory_copy(value.bytes, value.size);
    return value;
}

static void free_details(struct actor *actor) {
    for (size_t i = 0; actor->details && i < FIELD_COUNT; i++)
        free((void *)actor->details[i].bytes);
    free(actor->details);
}

static uint64_t staged_now(struct source *source) {
    return staged_of(source)->now_ns;
}

static double staged_boot_time(struct source *source) {
    return source->boot_time;
}

static int staged_scan(struct source *source, struct snapshot *previous,
                       struct snapshot *snapshot) {
    (void)previous;
    struct staged *staged = staged_of(source);
    for (size_t i = 0; i < staged->actor_count; i++)
        *snapshot_append(snapshot) = staged->actors[i].row;
    return staged->error;
}

static void staged_read(const struct selection *processes, enum field field,
                        struct value *answers) {
    for (size_t i = 0; i < processes->count; i++) {
        const struct process *process = processes->rows[i];
        const struct actor *actor = find(staged_of(processes->source), process->pid);
        bool known = actor && actor->details && actor->row.start_ns == process->start_ns;
        answers[i] = known ? copy_value(actor->details[field]) : value_unknown(-ESRCH);
    }
}

static int staged_signal(struct source *source, const struct process *process, int signal) {
    (void)source, (void)process, (void)signal;
    return -ENOTSUP;
}

static int staged_follow(struct source *source, int *descriptor) {
    (void)source;
    *descriptor = -1;
    return 0;
}

static uint64_t staged_drain(struct source *source, record_handler *handler, void *context) {
    struct staged *staged = staged_of(source);
    for (size_t i = 0; i < staged->record_count; i++)
        handler(context, &staged->records[i]);
    uint64_t lost = staged->lost;
    staged->record_count = staged->lost = 0;
    return lost;
}

static void staged_close(struct source *source) {
    struct staged *staged = staged_of(source);
    for (size_t i = 0; i < staged->actor_count; i++)
        free_details(&staged->actors[i]);
    free(staged->actors);
    free(staged->records);
    free(staged);
}

#define STAGED_METHODS                                                                             \
    .name = "staged", .now = staged_now, .boot_time = staged_boot_time, .scan = staged_scan,       \
    .read = staged_read, .signal = staged_signal, .close = staged_close

struct source *staged_open(double boot_time, bool has_records) {
    static const struct source_methods scans_only = {STAGED_METHODS};
    static const struct source_methods with_records = {STAGED_METHODS, .follow = staged_follow,
                                                       .drain = staged_drain};
    struct staged *staged = memory_new(1, sizeof *staged);
    staged->source.methods = has_records ? &with_records : &scans_only;
    staged->source.boot_time = boot_time;
    return &staged->source;
}

bool staged_is(const struct source *source) {
    return source->methods->scan == staged_scan;
}

void staged_advance(struct source *source, uint64_t now_ns) {
    struct staged *staged = staged_of(source);
    if (now_ns <= staged->now_ns)
        return;
    double ns_per_percent = (double)(now_ns - staged->now_ns) / 100;
    staged->now_ns = now_ns;
    for (size_t i = 0; i < staged->actor_count; i++) {
        struct process *row = &staged->actors[i].row;
        row->cpu.user_ns += (uint64_t)(row->user_percent * ns_per_percent);
        row->cpu.system_ns += (uint64_t)(row->system_percent * ns_per_percent);
    }
}

struct process *staged_row(struct source *source, int32_t pid, bool create) {
    struct staged *staged = staged_of(source);
    struct actor *actor = find(staged, pid);
    if (actor || !create)
        return actor ? &actor->row : NULL;
    size_t place = place_of(staged, pid);
    staged->actors =
        memory_reserve(staged->actors, &staged->actor_capacity, staged->actor_count, sizeof *actor);
    actor = &staged->actors[place];
    memmove(actor + 1, actor, (staged->actor_count++ - place) * sizeof *actor);
    *actor = (struct actor){{.pid = pid,
                             .host_pid = pid,
                             .start_ns = staged->now_ns,
                             .threads = 1,
                             .state = STATE_SLEEPING}};
    return &actor->row;
}

void staged_set_detail(struct source *source, int32_t pid, enum field field, struct value value) {
    struct actor *actor = find(staged_of(source), pid);
    if (!actor)
        return;
    if (!actor->details)
        actor->details = memory_new(FIELD_COUNT, sizeof *actor->details);
    free((void *)actor->details[field].bytes);
    actor->details[field] = copy_value(value);
}

void staged_remove(struct source *source, int32_t pid) {
    struct staged *staged = staged_of(source);
    struct actor *actor = find(staged, pid);
    if (!actor)
        return;
    free_details(actor);
    size_t after = --staged->actor_count - (size_t)(actor - staged->actors);
    memmove(actor, actor + 1, after * sizeof *actor);
}

void staged_add_record(struct source *source, const struct record *record) {
    struct staged *staged = staged_of(source);
    staged->records = memory_reserve(staged->records, &staged->record_capacity,
                                     staged->record_count, sizeof *record);
    staged->records[staged->record_count++] = *record;
}

void staged_lose_records(struct source *source, uint64_t count) {
    staged_of(source)->lost += count;
}

void staged_set_error(struct source *source, int error) {
    staged_of(source)->error = error;
}
