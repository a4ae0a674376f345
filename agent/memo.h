/* Remembers the fields that were read, so that a hundred trees cost one read. */
#pragma once

#include "agent/field.h"

struct reading {
    struct value value;
    uint64_t time_ns;
};

struct memo {
    struct memo_entry **buckets;
    size_t bucket_count, count;
};

/* NULL if nothing is remembered. Valid until the next sweep. */
const struct reading *memo_find(const struct memo *memo, const struct process *process,
                                enum field field);

/* Replaces any earlier reading, and takes over the value's bytes. */
void memo_store(struct memo *memo, const struct process *process, enum field field,
                struct reading reading);

/* Drops the readings from before `since_ns`. */
void memo_sweep(struct memo *memo, uint64_t since_ns);

/* Drops them all, and frees the memo's memory. */
static inline void memo_clear(struct memo *memo) {
    memo_sweep(memo, UINT64_MAX);
}
