#include "agent/linux/users.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/memory.h"
#include "agent/system.h"

#define FRESH_FOR (60 * NS_PER_SECOND)

enum {
    SLOTS = 1021
};

struct users {
    struct user {
        uint32_t uid;
        uint64_t fresh_until_ns;
        struct value name;
    } slots[SLOTS];
};

static void look_up(const char *context, const void *request, struct value *answer) {
    (void)context;
    uint32_t uid = *(const uint32_t *)request;
    char buffer[16384];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, buffer, sizeof buffer, &found);
    if (!found)
        (void)snprintf(buffer, sizeof buffer, "%u", uid);
    const char *name = found ? found->pw_name : buffer;
    *answer = value_bytes(memory_copy(name, strlen(name)), strlen(name));
}

struct users *users_new(void) {
    return memory_new(1, sizeof(struct users));
}

void users_free(struct users *users) {
    for (size_t i = 0; i < SLOTS; i++)
        free((void *)users->slots[i].name.bytes);
    free(users);
}

struct value users_name(struct users *users, struct reader *reader, uint32_t uid) {
    struct user *user = &users->slots[uid % SLOTS];
    bool remembered = user->name.known && user->uid == uid;
    if (!remembered || system_boot_clock() > user->fresh_until_ns) {
        struct value name;
        reader_run(reader, &(struct reader_batch){look_up, "", &uid, sizeof uid, 1, &name});
        if (name.known) {
            free((void *)user->name.bytes);
            *user = (struct user){uid, system_boot_clock() + FRESH_FOR, name};
        } else if (!remembered) {
            return name;
        }
    }
    return value_bytes(memory_copy(user->name.bytes, user->name.size), user->name.size);
}
