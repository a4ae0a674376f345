/* core.cgroupfs: changing cgroups. Each call that succeeds gives true, or what it read. */
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "bindings/vm.h"

static int push_outcome(lua_State *L, bool failed) {
    if (failed)
        return vm_fail(L, -errno);
    lua_pushboolean(L, true);
    return 1;
}

static int cgroupfs_write(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    int file = open(luaL_checkstring(L, 1), O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return vm_fail(L, -errno);
    int error = write(file, text, size) < 0 ? errno : 0;
    close(file);
    errno = error;
    return push_outcome(L, error != 0);
}

static int cgroupfs_make(lua_State *L) {
    return push_outcome(L, mkdir(luaL_checkstring(L, 1), 0755) != 0);
}

static int cgroupfs_remove(lua_State *L) {
    return push_outcome(L, rmdir(luaL_checkstring(L, 1)) != 0);
}

static int cgroupfs_may_write(lua_State *L) {
    return push_outcome(L, faccessat(AT_FDCWD, luaL_checkstring(L, 1), W_OK, AT_EACCESS) != 0);
}

static int cgroupfs_get_attribute(lua_State *L) {
    char *text = lua_newuserdata(L, XATTR_SIZE_MAX);
    ssize_t size = getxattr(luaL_checkstring(L, 1), luaL_checkstring(L, 2), text, XATTR_SIZE_MAX);
    if (size < 0)
        return vm_fail(L, -errno);
    lua_pushlstring(L, text, (size_t)size);
    return 1;
}

static int cgroupfs_set_attribute(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 3, &size);
    const char *path = luaL_checkstring(L, 1), *name = luaL_checkstring(L, 2);
    return push_outcome(L, setxattr(path, name, text, size, 0) != 0);
}

static int cgroupfs_pause(lua_State *L) {
    uv_sleep((unsigned)luaL_checkinteger(L, 1));
    return 0;
}

int luaopen_core_cgroupfs(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"write", cgroupfs_write},
        {"make", cgroupfs_make},
        {"remove", cgroupfs_remove},
        {"may_write", cgroupfs_may_write},
        {"get_attribute", cgroupfs_get_attribute},
        {"set_attribute", cgroupfs_set_attribute},
        {"pause", cgroupfs_pause},
        {0},
    };
    luaL_newlib(L, functions);
    return 1;
}
