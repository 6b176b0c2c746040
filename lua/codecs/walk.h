/* The half of encoding that does not depend on the format: what each Lua value is, whether a table is an
 * array, the order of its keys, and the limits.
 *
 * Nothing here allocates in Lua, other than by growing the stack, so no finalizer runs during a walk. */
#ifndef NEAP_CODECS_WALK_H
#define NEAP_CODECS_WALK_H

#include "shared.h"

typedef enum {
    NEAP_ITEM_BOOLEAN,
    NEAP_ITEM_INTEGER,
    NEAP_ITEM_FLOAT,
    NEAP_ITEM_STRING,
    NEAP_ITEM_NULL,
    /* The value of each of these stays on the stack while it is needed. */
    NEAP_ITEM_DECIMAL,
    NEAP_ITEM_TABLE,
    NEAP_ITEM_FOREIGN
} neap_item_kind;

typedef struct {
    neap_item_kind kind;
    union {
        lua_Integer integer; /* For a boolean too. */
        double number;
        neap_bytes text;       /* STRING, DECIMAL */
        int index;             /* TABLE: on the stack. */
        const char *type_name; /* FOREIGN; NULL for neap.TOMBSTONE. */
    };
} neap_item;

typedef struct {
    neap_item key, value;
} neap_member;

typedef struct neap_walk neap_walk;

/* Each function returns false after neap_walk_refuse. */
typedef struct {
    const char *name;
    bool keys_are_text; /* Numbers as keys sort, and can collide, as the strings that they are written as. */
    bool (*scalar)(neap_walk *walk, const neap_item *item);
    /* `position` counts from 0, and `key` is NULL in an array. The value follows. */
    bool (*member)(neap_walk *walk, size_t position, const neap_item *key);
    void (*open)(neap_buffer *out, bool array, size_t count);
    void (*close)(neap_buffer *out, bool array);
    /* Before the name and the value of each of a table's annotations, which come before the table. NULL
     * leaves them out. */
    bool (*annotation)(neap_walk *walk);
} neap_format_writer;

struct neap_walk {
    neap_buffer *out;
    const neap_format_writer *writer;
    neap_codecs *codecs;
    lua_State *L;
    neap_error *error;
    size_t size_limit;
    int depth;
    bool is_key;
    bool is_in_annotation;
    bool remembers; /* The codecs' written tables are this walk's. */
};

bool neap_walk_value(const neap_format_writer *writer, neap_codecs *codecs, lua_State *L, int index,
                     bool is_key, neap_buffer *out, neap_error *error);

/* Appends a number as JSON has it. */
void neap_walk_append_number(neap_buffer *out, const neap_item *item);

#define neap_walk_refuse(walk, ...) neap_fail((walk)->error, __VA_ARGS__)

#endif
