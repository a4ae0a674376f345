/* A tracked tree's books, and the links that tie lives to it. */
#pragma once

#include "agent/aggregate.h"
#include "agent/census.h"

#define NO_GROUP UINT32_MAX

/* Where a life stands in one tree. A life's links are sorted by tree, the newest first. */
struct link {
    struct link *next;
    struct tree *tree;
    uint32_t group;
    bool excluded : 1; /* by `except`; its descendants inherit nothing from it */
    bool match : 1;
    bool counted : 1; /* a member. If not, it only tells its descendants that they are covered */
    bool covered : 1; /* a live ancestor matches */
    bool founder : 1; /* became a root by matching, since the last update */
    bool was_root : 1;
    bool started : 1; /* its start has been announced */
    bool exited : 1;  /* and its exit */
};

/* The figures of a tree, or of one of its groups. */
struct account {
    struct usage size; /* of the live members; its CPU figures are unused */
    struct cpu_time cpu, cpu_at_last_sample;
    double user_percent, system_percent;
    uint64_t started, exited;
    size_t roots;
    size_t unfinished; /* members whose exit has yet to be announced */
    size_t links;      /* while there are any, a group's number must keep its meaning */
};

struct tree {
    unsigned id;
    bool descendants, has_groups, has_events;
    bool is_listed; /* every live member is matched, so descent admits only those that have ended */
    bool is_new;    /* its next update is the baseline, and charges nothing */
    bool has_been_up, may_have_missed, exact, has_rates;
    uint64_t last_sample_ns, restarts;
    uint64_t changes; /* rises whenever its members change */
    struct account total, *groups;
    size_t group_count;

    /* These hold until the ledger next takes in a scan or records. */
    struct lives members, ungrouped, starts, exits, founders;
    uint64_t rooted_until_ns; /* when the last of its earlier roots ended */
};

/* NULL if there is none. */
struct link *link_find(const struct life *life, const struct tree *tree);

/* Finds or adds the link to `tree`, looking from `*place` on, and leaves `*place` at it. Start with
 * the address of life->links, and ask for trees in the order of their links. */
struct link *link_seek(struct link ***place, struct tree *tree);

static inline bool link_is_root(const struct link *link) {
    return link->match && !link->covered && !link->excluded;
}

/* The account of a group, which begins empty. Earlier pointers to groups are void. */
struct account *tree_group(struct tree *tree, uint32_t group);

/* Empties the figures and lists that each update makes anew. */
void tree_open_books(struct tree *tree);

/* Enters one member: its CPU since the last update, its size, its start and its exit. */
void tree_enter(struct link *link, struct life *life, struct cpu_time used);

/* Counts the restarts. If this update is a sample, computes the rates since the last one. */
void tree_close_books(struct tree *tree, uint64_t now_ns, bool is_sample);

void tree_free(struct tree *tree);
