/* A command in a job object, which holds all that it starts and counts the CPU of those that have
 * exited. */
#pragma once

#include "agent/process.h"
#include "agent/windows/win32.h"

struct job {
    HANDLE object, process;
    int32_t pid;
};

struct job_options {
    char *const *argv;
    const char *cwd;         /* NULL for the agent's */
    const char *environment; /* NAME=value, each ended by a NUL, then one more; or NULL */
    bool keeps_input;        /* of the agent's descriptors, it otherwise gets only the outputs */
};

struct job_usage {
    struct cpu_time cpu;
    uint32_t alive, ever; /* processes */
};

/* Returns 0 or a negative error. */
int job_start(struct job *job, struct job_options options);

struct job_usage job_usage(const struct job *job);

/* The pids of the live members, which the caller frees. */
int32_t *job_members(const struct job *job, size_t *count);

/* Whether the command itself has exited. Never waits. */
bool job_has_exited(const struct job *job, uint32_t *status);

/* The members run on. */
void job_close(struct job *job);
