#include "agent/memo.h"

#include <stdlib.h>

#include "agent/memory.h"

struct memo_entry {
    struct memo_entry *next;
    int32_t pid;
    uint32_t image;
    uint64_t start_ns, keep_until_ns;
    enum field field;
    struct value value;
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

/* Moves the entries that outlast `now_ns` to a table of `bucket_count`, and frees the rest. */
static void rebuild(struct memo *memo, size_t bucket_count, uint64_t now_ns) {
    struct memo old = *memo;
    *memo = (struct memo){memory_new(bucket_count, sizeof(struct memo_entry *)), bucket_count};
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct memo_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            if (entry->keep_until_ns >= now_ns) {
                insert(memo, entry);
            } else {
                free((void *)entry->value.bytes);
                free(entry);
            }
        }
    }
    free(old.buckets);
}

const struct value *memo_find(const struct memo *memo, const struct process *process,
                              enum field field) {
    const struct memo_entry *entry = memo->count ? *bucket_of(memo, process->pid, field) : NULL;
    for (; entry; entry = entry->next) {
        if (entry->pid == process->pid && entry->field == field &&
            entry->start_ns == process->start_ns && entry->image == process->image)
            return &entry->value;
    }
    return NULL;
}

void memo_store(struct memo *memo, const struct process *process, enum field field,
                struct value value, uint64_t keep_until_ns) {
    if (memo->count >= memo->bucket_count)
        rebuild(memo, memo->bucket_count ? memo->bucket_count * 2 : 64, 0);
    struct memo_entry *entry = memory_new(1, sizeof *entry);
    *entry = (struct memo_entry){
        NULL, process->pid, process->image, process->start_ns, keep_until_ns, field, value,
    };
    insert(memo, entry);
}

void memo_sweep(struct memo *memo, uint64_t now_ns) {
    if (memo->count > 0)
        rebuild(memo, memo->bucket_count, now_ns);
    if (memo->count == 0) {
        free(memo->buckets);
        *memo = (struct memo){0};
    }
}
