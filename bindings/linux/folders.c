/* core.folders: walking the kernel's own folders, such as those of cgroups. */
#include <dirent.h>
#include <errno.h>
#include <lauxlib.h>
#include <string.h>
#include <sys/stat.h>

#include "bindings/vm.h"

static int folders_list(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    struct stat status;
    if (stat(path, &status) != 0)
        return vm_fail(L, -errno);
    lua_newtable(L);
    /* Each subfolder adds a link, so most cgroups' dozens of files need not be read. */
    if (status.st_nlink == 2)
        return 1;
    DIR *folder = opendir(path);
    if (!folder)
        return vm_fail(L, -errno);
    int count = 0;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        const char *name = entry->d_name;
        if (entry->d_type == DT_DIR && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            lua_pushstring(L, name);
            lua_rawseti(L, -2, ++count);
        }
    }
    closedir(folder);
    return 1;
}

static int folders_inode(lua_State *L) {
    struct stat status;
    if (stat(luaL_checkstring(L, 1), &status) != 0)
        return vm_fail(L, -errno);
    lua_pushnumber(L, (double)status.st_ino);
    return 1;
}

int luaopen_core_folders(lua_State *L) {
    static const luaL_Reg functions[] = {{"list", folders_list}, {"inode", folders_inode}, {0}};
    luaL_newlib(L, functions);
    return 1;
}
