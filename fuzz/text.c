/* core.text, which stands between any bytes and a terminal, a log or a label. */
#include <lauxlib.h>

#include "fuzz/fuzz.h"

int luaopen_core_text(lua_State *L);

/* Leaves the result on the stack. The module is at index 1, and the input at 2. */
static struct value call(lua_State *L, const char *name, lua_Integer columns) {
    lua_getfield(L, 1, name);
    lua_pushvalue(L, 2);
    lua_pushinteger(L, columns);
    lua_call(L, 2, 1);
    size_t size;
    const char *bytes = lua_tolstring(L, -1, &size);
    return value_bytes(bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaopen_core_text(L);
    }
    lua_settop(L, 1);
    lua_pushlstring(L, (const char *)data, size);

    struct value valid = call(L, "valid", 0);
    assert(is_utf8(valid.bytes, valid.size));
    assert(lua_equal(L, 2, -1) == is_utf8((const char *)data, size));

    struct value distinct = call(L, "distinct", 0);
    assert(is_utf8(distinct.bytes, distinct.size));

    struct value printable = call(L, "printable", 0);
    assert(is_utf8(printable.bytes, printable.size));
    for (size_t i = 0; i < printable.size; i++)
        assert((unsigned char)printable.bytes[i] >= ' ' && printable.bytes[i] != 0x7f);

    lua_Integer columns = size ? data[0] : 0;
    call(L, "cut", columns);
    lua_replace(L, 2);
    call(L, "width", 0);
    assert(lua_tointeger(L, -1) <= columns);
    return 0;
}
