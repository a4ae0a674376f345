/* Sets of CPUs for other bindings. */
#pragma once

#include <lauxlib.h>

/* Pushes the set for a list that the kernel printed, or nil for bad text, and returns 1. */
int cpuset_push_parsed(lua_State *L, const char *text);
