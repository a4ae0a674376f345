/* A made-up process table on a made-up clock, for simulations and for what can't be staged on a
 * real kernel. */
#pragma once

#include "agent/source.h"

/* With `has_records`, the ledger expects a record of each fork, exec and exit. */
struct source *staged_open(double boot_time, bool has_records);

bool staged_is(const struct source *source);

/* Moves the clock forward. Each process uses CPU meanwhile, at its own percentages. */
void staged_advance(struct source *source, uint64_t now_ns);

/* The row of `pid`, to read or change until the next call. Without one: a new row that starts
 * now if `create`, or else NULL. */
struct process *staged_row(struct source *source, int32_t pid, bool create);

/* Copies the value. The row must exist. */
void staged_set_detail(struct source *source, int32_t pid, enum field field, struct value value);

void staged_remove(struct source *source, int32_t pid);

/* Queues a record, which has no launch. */
void staged_add_record(struct source *source, const struct record *record);

void staged_lose_records(struct source *source, uint64_t count);

/* Scans fail with this negative errno, until it is set to 0. */
void staged_set_error(struct source *source, int error);
