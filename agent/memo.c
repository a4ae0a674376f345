#include "agent/memo.h"

#include <stdlib.h>

#include "agent/memory.h"

struct memo_entry {
    struct memo_entry *next;
    int32_t pid;
    uint32_t image;
    uint64_t start_ns;
    enum field field;
    struct reading reading;
};

static struct memo_entry **bucket_of(const struct memo *memo, int32_t pid, enum field field) {
    return &memo->buckets[((size_t)pid + (size_t)field * 7919) & (memo->bucket_count - 1)];
}

static void insert(struct memo *memo, struct memo_entry *entry) {
    struct memo_entry **bucket = bucket_of(memo, entry->pid, entry->field);
    entry->next = *bucket;
    *bucket = entry;
    memo->count++;
}

/* Moves the entries from `since_ns` on to a table of `bucket_count`, and frees the rest. */
static void rebuild(struct memo *memo, size_t bucket_count, uint64_t since_ns) {
    struct memo old = *memo;
    *memo = (struct memo){memory_new(bucket_count, sizeof(struct memo_entry *)), bucket_count};
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct memo_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            if (entry->reading.time_ns >= since_ns) {
                insert(memo, entry);
            } else {
                free((void *)entry->reading.value.bytes);
                free(entry);
            }
        }
    }
    free(old.buckets);
}

static struct reading *find(const struct memo *memo, const struct process *process,
                            enum field field) {
    struct memo_entry *entry = memo->count ? *bucket_of(memo, process->pid, field) : NULL;
    for (; entry; entry = entry->next) {
        if (entry->pid == process->pid && entry->field == field &&
            entry->start_ns == process->start_ns && entry->image == process->image)
            return &entry->reading;
    }
    return NULL;
}

const struct reading *memo_find(const struct memo *memo, const struct process *process,
                                enum field field) {
    return find(memo, process, field);
}

void memo_store(struct memo *memo, const struct process *process, enum field field,
                struct reading reading) {
    struct reading *earlier = find(memo, process, field);
    if (earlier) {
        free((void *)earlier->value.bytes);
        *earlier = reading;
        return;
    }
    if (memo->count >= memo->bucket_count)
        rebuild(memo, memo->bucket_count ? memo->bucket_count * 2 : 64, 0);
    struct memo_entry *entry = memory_new(1, sizeof *entry);
    *entry =
        (struct memo_entry){NULL, process->pid, process->image, process->start_ns, field, reading};
    insert(memo, entry);
}

void memo_sweep(struct memo *memo, uint64_t since_ns) {
    if (memo->count > 0)
        rebuild(memo, memo->bucket_count, since_ns);
    if (memo->count == 0) {
        free(memo->buckets);
        *memo = (struct memo){0};
    }
}
