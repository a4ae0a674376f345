#include "agent/tree.h"

#include <stdlib.h>
#include <string.h>

#include "agent/memory.h"

struct link *link_find(const struct life *life, const struct tree *tree) {
    struct link *link = life->links;
    while (link && link->tree->id > tree->id)
        link = link->next;
    return link && link->tree == tree ? link : NULL;
}

struct link *link_seek(struct link ***place, struct tree *tree) {
    while (**place && (**place)->tree->id > tree->id)
        *place = &(**place)->next;
    if (!**place || (**place)->tree != tree) {
        struct link *link = memory_new(1, sizeof *link);
        *link = (struct link){.next = **place, .tree = tree, .group = NO_GROUP};
        **place = link;
    }
    return **place;
}

struct account *tree_group(struct tree *tree, uint32_t group) {
    size_t count = tree->group_count;
    if (group >= count) {
        tree->groups =
            memory_reserve(tree->groups, &tree->group_count, group, sizeof *tree->groups);
        memset(tree->groups + count, 0, (tree->group_count - count) * sizeof *tree->groups);
    }
    return &tree->groups[group];
}

static void open_account(struct account *account) {
    account->size = (struct usage){0};
    account->roots = account->unfinished = account->links = 0;
}

void tree_open_books(struct tree *tree) {
    open_account(&tree->total);
    for (size_t i = 0; i < tree->group_count; i++)
        open_account(&tree->groups[i]);
    tree->ungrouped.count = tree->founders.count = 0;
    tree->starts.count = tree->exits.count = 0;
    tree->rooted_until_ns = 0;
}

/* What one member adds to an account in this update. */
struct entry {
    struct cpu_time used;
    const struct process *live;
    bool root, starts, exits, unfinished;
};

static void post(struct account *account, const struct entry *entry) {
    cpu_add(&account->cpu, entry->used);
    if (entry->live)
        aggregate_add_size(&account->size, entry->live);
    account->roots += entry->root;
    account->started += entry->starts;
    account->exited += entry->exits;
    account->unfinished += entry->unfinished;
    account->links++;
}

static void announce(struct link *link, struct life *life, struct entry *entry) {
    struct tree *tree = link->tree;
    /* After an exec, the next life speaks for the process. */
    bool starts = !link->started && !life->replaced && !link->excluded;
    link->started |= starts;
    bool exits = link->started && !link->exited && (life->complete || link->excluded);
    link->exited |= exits;
    entry->starts = starts && !tree->is_new;
    entry->exits = exits && !tree->is_new;
    entry->unfinished = link->started && !link->exited;
    tree->changes += starts || exits;
    if (entry->starts && tree->has_events)
        lives_add(&tree->starts, life);
    if (entry->exits && tree->has_events)
        lives_add(&tree->exits, life);
}

static void note_root(struct link *link, struct life *life, bool is_live) {
    struct tree *tree = link->tree;
    uint64_t end_ns = is_live ? UINT64_MAX : life->row.end_ns;
    if (link->was_root && end_ns > tree->rooted_until_ns)
        tree->rooted_until_ns = end_ns;
    if (link->founder && link_is_root(link))
        lives_add(&tree->founders, life);
    link->founder = false;
    link->was_root = is_live && link_is_root(link);
}

void tree_enter(struct link *link, struct life *life, struct cpu_time used) {
    struct tree *tree = link->tree;
    bool is_live = !life->row.end_ns && !link->excluded;
    struct entry entry = {.live = is_live ? &life->row : NULL};
    if (!tree->is_new && !link->excluded)
        entry.used = used;
    announce(link, life, &entry);
    note_root(link, life, is_live);
    entry.root = link->was_root;
    tree->may_have_missed |= life->cut_short;

    if (is_live)
        lives_add(&tree->members, life);
    post(&tree->total, &entry);
    if (link->group != NO_GROUP)
        post(tree_group(tree, link->group), &entry);
}

/* A restart is a new root with none of the earlier ones left. The founders are in order of birth,
 * so each turn of a crash loop between two samples counts. */
static void count_restarts(struct tree *tree) {
    for (size_t i = 0; i < tree->founders.count; i++) {
        const struct process *root = &tree->founders.items[i]->row;
        bool stands_alone = root->end_ns ? root->start_ns >= tree->rooted_until_ns
                                         : tree->rooted_until_ns != UINT64_MAX;
        tree->restarts += tree->has_been_up && stands_alone && !tree->is_new;
        uint64_t end_ns = root->end_ns ? root->end_ns : UINT64_MAX;
        if (end_ns > tree->rooted_until_ns)
            tree->rooted_until_ns = end_ns;
        tree->has_been_up = true;
    }
}

static void take_rates(struct account *account, double percent_per_ns) {
    struct cpu_time used = cpu_since(account->cpu, account->cpu_at_last_sample);
    account->user_percent = (double)used.user_ns * percent_per_ns;
    account->system_percent = (double)used.system_ns * percent_per_ns;
    account->cpu_at_last_sample = account->cpu;
}

void tree_close_books(struct tree *tree, uint64_t now_ns, bool is_sample) {
    count_restarts(tree);
    if (is_sample && !tree->is_new && now_ns > tree->last_sample_ns) {
        double percent_per_ns = 100 / (double)(now_ns - tree->last_sample_ns);
        take_rates(&tree->total, percent_per_ns);
        for (size_t i = 0; i < tree->group_count; i++)
            take_rates(&tree->groups[i], percent_per_ns);
        tree->has_rates = true;
    }
    if (is_sample || tree->is_new) {
        tree->last_sample_ns = now_ns;
        tree->exact = !tree->may_have_missed;
        tree->may_have_missed = false;
    }
    tree->is_new = false;
}

void tree_free(struct tree *tree) {
    free(tree->members.items);
    free(tree->ungrouped.items);
    free(tree->starts.items);
    free(tree->exits.items);
    free(tree->founders.items);
    free(tree->groups);
    free(tree);
}
