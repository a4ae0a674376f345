#include "agent/lineage.h"

#include <stdlib.h>

#include "agent/memory.h"
#include "agent/walk.h"

/* As link_seek, for a link that `life` is to inherit. */
static struct link *seek_as_heir(struct link ***place, struct life *life, struct tree *tree) {
    bool was_brief = life->fresh && life->row.end_ns;
    bool is_stray = tree->is_listed && !was_brief && !link_find(life, tree);
    struct link *link = link_seek(place, tree);
    link->excluded |= is_stray;
    return link;
}

static void carry_across_exec(struct link *from, const struct life *before, struct link *to) {
    /* A copy of a match is not what it turns into: a shell's commands are not shells. */
    to->match |= from->match && !before->row.forked_only;
    to->covered = from->covered;
    to->counted |= to->match || to->tree->descendants;
    if (!to->counted || to->excluded)
        return;
    to->started = from->started;
    to->was_root = from->was_root;
    to->founder = from->founder || (to->founder && !from->match);
    from->started = from->was_root = from->founder = false;
}

static void hand_down(const struct link *from, bool parent_lives, struct link *to) {
    to->covered = from->covered || (from->match && parent_lives);
    to->counted |= to->tree->descendants && !to->excluded;
}

/* Follows the records, which know of parents that no scan saw. */
static void inherit_from_origin(struct life *life) {
    struct link **place = &life->links;
    for (struct link *from = life->origin->links; from; from = from->next) {
        if (from->excluded)
            continue;
        struct link *to = seek_as_heir(&place, life, from->tree);
        if (life->continues) {
            carry_across_exec(from, life->origin, to);
        } else {
            hand_down(from, true, to);
            /* A daemon's child that outlives it carries on, and is no restart. */
            to->founder &= !to->covered;
        }
    }
}

static void inherit_from_parent(struct life *life, const struct life *parent) {
    for (struct link *link = life->links; link; link = link->next)
        link->covered = false;
    struct link **place = &life->links;
    for (const struct link *from = parent ? parent->links : NULL; from; from = from->next) {
        if (!from->excluded)
            hand_down(from, !parent->row.end_ns, seek_as_heir(&place, life, from->tree));
    }
}

static void list_if_ungrouped(struct life *life) {
    for (struct link *link = life->links; link; link = link->next) {
        if (link->tree->has_groups && link->counted && link->group == NO_GROUP) {
            link->group = 0;
            lives_add(&link->tree->ungrouped, life);
        }
    }
}

static struct life *parent_of_row(const struct census *census, row_t row) {
    row_t parent = row == NO_ROW ? NO_ROW : walk_family(census->snapshot)[row].parent;
    return parent == NO_ROW ? NULL : census->by_row.items[parent];
}

void lineage_spread(struct census *census) {
    for (size_t i = 0; i < census->fresh.count; i++) {
        struct life *life = census->fresh.items[i];
        if (life->origin) {
            inherit_from_origin(life);
            list_if_ungrouped(life->origin);
            list_if_ungrouped(life);
        }
    }

    size_t count = census->snapshot->count;
    row_t *order = memory_resize(NULL, count, sizeof *order);
    walk_forest(census->snapshot, order);
    for (size_t i = 0; i < count; i++) {
        struct life *life = census->by_row.items[order[i]];
        struct life *parent = parent_of_row(census, order[i]);
        if (!life->row.end_ns || !life->origin) {
            /* The walk enters a cycle at a row whose parent comes later; that link is cut. */
            inherit_from_parent(life, parent && parent->visited ? parent : NULL);
        }
        life->visited = true;
        list_if_ungrouped(life);
    }
    free(order);

    for (size_t i = 0; i < census->all.count; i++) {
        census->all.items[i]->visited = false;
        list_if_ungrouped(census->all.items[i]);
    }
}

uint32_t lineage_group(const struct census *census, const struct life *life,
                       const struct tree *tree) {
    const struct life *elder =
        life->origin ? life->origin
                     : parent_of_row(census, snapshot_find(census->snapshot, life->row.pid));
    const struct link *link = elder ? link_find(elder, tree) : NULL;
    return link ? link->group : NO_GROUP;
}
