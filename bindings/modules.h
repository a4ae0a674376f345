/* The modules built into the binary. tools/embed.lua writes both tables, each ended by a NULL name:
 * lua/agent/NAME.lua is "agent.NAME", and a binding's luaopen_core_NAME is "core.NAME". */
#pragma once

#include <lauxlib.h>
#include <stddef.h>

struct script {
    const char *name;
    const char *chunk;
    const unsigned char *source;
    size_t size;
};

extern const struct script modules_scripts[];
extern const luaL_Reg modules_bindings[];
