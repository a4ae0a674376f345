/* core.datagram: one message to a Unix socket, which libuv cannot send. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "bindings/vm.h"

static int open_sender(lua_State *L) {
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sender < 0)
        return vm_fail(L, -errno);
    lua_pushinteger(L, sender);
    return 1;
}

static int send_message(lua_State *L) {
    size_t length, size;
    int sender = (int)luaL_checkinteger(L, 1);
    const char *path = luaL_checklstring(L, 2, &length), *text = luaL_checklstring(L, 3, &size);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (length >= sizeof address.sun_path)
        return vm_fail(L, -ENAMETOOLONG);
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t used = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    if (sendto(sender, text, size, MSG_NOSIGNAL, (struct sockaddr *)&address, used) < 0)
        return vm_fail(L, -errno);
    lua_pushboolean(L, true);
    return 1;
}

int luaopen_core_datagram(lua_State *L) {
    lua_newtable(L);
    luaL_setfuncs(L, (luaL_Reg[]){{"open", open_sender}, {"send", send_message}, {0}}, 0);
    return 1;
}
