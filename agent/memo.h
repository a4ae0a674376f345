/* Remembers the fields that were read, so that a hundred trees cost one read. */
#pragma once

#include "agent/field.h"

struct memo {
    struct memo_entry **buckets;
    size_t bucket_count, count;
};

/* NULL if nothing is remembered. Valid until the next sweep. */
const struct value *memo_find(const struct memo *memo, const struct process *process,
                              enum field field);

/* Takes over the value's bytes. No sweep before `keep_until_ns` drops it. */
void memo_store(struct memo *memo, const struct process *process, enum field field,
                struct value value, uint64_t keep_until_ns);

/* Drops what may be dropped at `now_ns`; UINT64_MAX drops all and frees the memo's memory. */
void memo_sweep(struct memo *memo, uint64_t now_ns);
