/* core.peer: who is at the other end of a local socket. */
#include <errno.h>
#include <lauxlib.h>
#include <sys/socket.h>

#include "bindings/vm.h"

static int peer_uid(lua_State *L) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt((int)luaL_checkinteger(L, 1), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return vm_fail(L, -errno);
    lua_pushnumber(L, peer.uid);
    return 1;
}

int luaopen_core_peer(lua_State *L) {
    static const luaL_Reg functions[] = {{"uid", peer_uid}, {0}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    return 1;
}
