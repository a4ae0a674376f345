/* core.text: arbitrary bytes as text that is safe to send or show. */
#include <lauxlib.h>
#include <stdio.h>
#include <utf8proc.h>

#include "bindings/vm.h"

#define REPLACEMENT "\xef\xbf\xbd"

enum {
    BAD_BYTE = -1,
    REPLACEMENT_CODE = 0xfffd,
    SPELLING_SIZE = 16
};

struct character {
    const unsigned char *bytes;
    size_t size;
    int32_t code; /* or BAD_BYTE */
};

/* Writes what stands for `character` into `out` and returns its size, or 0 to keep it as it is. */
typedef int speller(struct character character, char out[SPELLING_SIZE]);

static struct character decode(const char *at, const char *end) {
    struct character next = {(const unsigned char *)at, 1, (unsigned char)*at};
    if (next.code >= 0x80) {
        utf8proc_ssize_t size = utf8proc_iterate(next.bytes, end - at, &next.code);
        if (size > 0)
            next.size = (size_t)size;
        else
            next.code = BAD_BYTE;
    }
    return next;
}

/* Returns argument 1 with its characters respelt. Text that needs no change is not copied. */
static inline int respell(lua_State *L, speller *spell) {
    size_t size;
    const char *start = luaL_checklstring(L, 1, &size), *end = start + size, *kept = start;
    luaL_Buffer result;
    lua_settop(L, 1);
    luaL_buffinit(L, &result);
    for (const char *at = start; at < end;) {
        struct character next = decode(at, end);
        char spelling[SPELLING_SIZE];
        int spelt = spell(next, spelling);
        if (spelt > 0) {
            luaL_addlstring(&result, kept, (size_t)(at - kept));
            luaL_addlstring(&result, spelling, (size_t)spelt);
            kept = at + next.size;
        }
        at += next.size;
    }
    if (kept != start) {
        luaL_addlstring(&result, kept, (size_t)(end - kept));
        luaL_pushresult(&result);
    }
    return 1;
}

static int spell_valid(struct character character, char out[SPELLING_SIZE]) {
    return character.code == BAD_BYTE ? snprintf(out, SPELLING_SIZE, REPLACEMENT) : 0;
}

static int spell_distinct(struct character character, char out[SPELLING_SIZE]) {
    if (character.code == BAD_BYTE)
        return snprintf(out, SPELLING_SIZE, REPLACEMENT "%02x", character.bytes[0]);
    if (character.code == REPLACEMENT_CODE)
        return snprintf(out, SPELLING_SIZE, REPLACEMENT REPLACEMENT);
    return 0;
}

/* Unicode's Bidi_Control characters, and its line and paragraph separators. */
static bool rearranges_text(int32_t code) {
    return code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static int spell_printable(struct character character, char out[SPELLING_SIZE]) {
    int32_t code = character.code;
    if (code == '\n' || code == '\r' || code == '\t')
        return snprintf(out, SPELLING_SIZE, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
    if (code < ' ' || code == 0x7f)
        return snprintf(out, SPELLING_SIZE, "\\x%02x", character.bytes[0]);
    if ((code >= 0x80 && code <= 0x9f) || rearranges_text(code))
        return snprintf(out, SPELLING_SIZE, "\\u{%x}", (unsigned)code);
    return 0;
}

static int text_valid(lua_State *L) {
    return respell(L, spell_valid);
}

static int text_distinct(lua_State *L) {
    return respell(L, spell_distinct);
}

static int text_printable(lua_State *L) {
    return respell(L, spell_printable);
}

/* Returns how many bytes of `text` fit in `limit` columns, and sets `width` to what they take. */
static size_t fit(const char *text, size_t size, lua_Number limit, lua_Number *width) {
    size_t taken = 0;
    for (*width = 0; taken < size;) {
        struct character next = decode(text + taken, text + size);
        int columns = next.code < 0x80 ? 1 : utf8proc_charwidth(next.code);
        if (*width + columns > limit)
            break;
        *width += columns;
        taken += next.size;
    }
    return taken;
}

static int text_width(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    lua_Number width;
    fit(text, size, 2 * (lua_Number)size, &width);
    lua_pushnumber(L, width);
    return 1;
}

static int text_cut(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    lua_Number limit = luaL_checknumber(L, 2), width;
    lua_settop(L, 1);
    if (fit(text, size, limit, &width) < size) {
        lua_pushlstring(L, text, fit(text, size, limit - 1, &width));
        lua_pushstring(L, limit >= 1 ? "\xe2\x80\xa6" : "");
        lua_concat(L, 2);
    }
    return 1;
}

int luaopen_core_text(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"valid", text_valid}, {"distinct", text_distinct}, {"printable", text_printable},
        {"width", text_width}, {"cut", text_cut},           {0},
    };
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    return 1;
}
