#include <stdlib.h>

#include "compiler.h"
#include "neap/text.h"

#define NODE sizeof(neap_json_node)

static bool read_value(neap_json_tree *tree, neap_json_cursor *cursor, neap_json_node *node, int depth);

static bool read_string(neap_json_tree *tree, neap_json_cursor *cursor, neap_bytes *text)
{
    size_t start = tree->strings.size;
    bool read = neap_json_read_string(cursor, &tree->strings);
    *text = (neap_bytes){tree->strings.data + start, tree->strings.size - start};
    return read;
}

static int compare_members(const void *left, const void *right)
{
    const neap_json_node *a = left, *b = right;
    int order = neap_bytes_compare(a->key, b->key);
    return order ? order : (a->at > b->at) - (a->at < b->at);
}

/* Gives `node` the pending nodes from the offset `first` on. */
static void adopt(neap_json_tree *tree, neap_json_node *node, size_t first)
{
    neap_json_node *items = (neap_json_node *)(tree->pending.data + first);
    size_t count = (tree->pending.size - first) / NODE;
    bool is_object = node->kind == NEAP_JSON_OBJECT;
    if (is_object)
        qsort(items, count, NODE, compare_members);
    node->items = (neap_json_node *)(tree->nodes.data + tree->nodes.size);
    for (size_t i = 0; i < count; i++)
        if (!is_object || i + 1 == count || !neap_bytes_equal(items[i].key, items[i + 1].key))
            node->items[node->count++] = items[i];
    tree->nodes.size += node->count * NODE;
    tree->pending.size = first;
}

static bool read_items(neap_json_tree *tree, neap_json_cursor *cursor, neap_json_node *node, int depth)
{
    char end = node->kind == NEAP_JSON_OBJECT ? '}' : ']';
    size_t first = tree->pending.size;
    if (depth > NEAP_JSON_DEPTH_LIMIT)
        return neap_json_refuse(cursor, "it is nested too deeply");
    cursor->at++;
    if (neap_json_take(cursor, end))
        return true;
    do {
        neap_json_node item = {0};
        if (end == '}' && !(read_string(tree, cursor, &item.key) &&
                            (neap_json_take(cursor, ':') || neap_json_refuse(cursor, "expected ':'"))))
            return false;
        if (!read_value(tree, cursor, &item, depth))
            return false;
        if (tree->nodes.size + tree->pending.size >= (NEAP_JSON_TREE_VALUE_LIMIT - 1) * NODE)
            return neap_json_refuse(cursor, "it has more than a million values");
        neap_buffer_append(&tree->pending, &item, NODE);
    } while (neap_json_take(cursor, ','));
    adopt(tree, node, first);
    return neap_json_take(cursor, end) ||
           neap_json_refuse(cursor, end == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool read_value(neap_json_tree *tree, neap_json_cursor *cursor, neap_json_node *node, int depth)
{
    int first = neap_json_peek(cursor);
    node->at = cursor->at;
    node->kind = first == '{'                   ? NEAP_JSON_OBJECT
                 : first == '['                 ? NEAP_JSON_ARRAY
                 : first == '"'                 ? NEAP_JSON_STRING
                 : first == 't' || first == 'f' ? NEAP_JSON_BOOLEAN
                 : first == 'n'                 ? NEAP_JSON_NULL
                                                : NEAP_JSON_NUMBER;
    if (node->kind > NEAP_JSON_STRING)
        return read_items(tree, cursor, node, depth + 1);
    return first == '"' ? read_string(tree, cursor, &node->text) : neap_json_skip_value(cursor, &node->text);
}

neap_json_node *neap_json_tree_read(neap_json_tree *tree, neap_json_cursor *cursor)
{
    /* All the room is taken first, so that nothing moves. A value and its comma take two bytes. */
    size_t size = (size_t)(cursor->end - cursor->at), most = size / 2 + 2;
    tree->nodes.size = tree->pending.size = tree->strings.size = 0;
    neap_buffer_reserve(&tree->strings, size + 8);
    neap_json_node *root = (neap_json_node *)neap_buffer_reserve(
        &tree->nodes, (most < NEAP_JSON_TREE_VALUE_LIMIT ? most : NEAP_JSON_TREE_VALUE_LIMIT) * NODE);
    *root = (neap_json_node){0};
    tree->nodes.size = NODE;
    if (neap_bytes_start_with((neap_bytes){cursor->at, size}, NEAP_UTF8_BOM))
        cursor->at += strlen(NEAP_UTF8_BOM);
    bool read = read_value(tree, cursor, root, 0) &&
                (neap_json_peek(cursor) < 0 || neap_json_refuse(cursor, "there is more after the value"));
    return read ? root : NULL;
}

void neap_json_tree_free(neap_json_tree *tree)
{
    neap_buffer_free(&tree->nodes);
    neap_buffer_free(&tree->pending);
    neap_buffer_free(&tree->strings);
}

static int compare_with_key(const void *key, const void *member)
{
    return neap_bytes_compare(*(const neap_bytes *)key, ((const neap_json_node *)member)->key);
}

neap_json_node *neap_json_member(const neap_json_node *object, neap_bytes key)
{
    bool has_members = object && object->kind == NEAP_JSON_OBJECT && object->count > 0;
    return has_members ? bsearch(&key, object->items, object->count, NODE, compare_with_key) : NULL;
}

int neap_json_compare(const neap_json_node *a, const neap_json_node *b,
                      int (*compare_numbers)(neap_bytes, neap_bytes), int64_t *steps)
{
    *steps += 1 + (int64_t)(a->text.size + b->text.size + a->key.size) / 16;
    if (a->kind != b->kind || a->count != b->count)
        return a->kind != b->kind ? (int)a->kind - (int)b->kind : (int)a->count - (int)b->count;
    int order = (a->kind == NEAP_JSON_NUMBER ? compare_numbers : neap_bytes_compare)(a->text, b->text);
    for (size_t i = 0; i < a->count && order == 0; i++)
        if ((order = neap_bytes_compare(a->items[i].key, b->items[i].key)) == 0)
            order = neap_json_compare(&a->items[i], &b->items[i], compare_numbers, steps);
    return order;
}

static const char *const kind_names[] = {"null", "boolean", "integer", "number", "string", "array", "object"};

unsigned neap_json_kinds_named(neap_bytes name)
{
    for (unsigned i = 0; i < NEAP_COUNT(kind_names); i++)
        if (neap_bytes_equal(name, neap_bytes_of(kind_names[i])))
            return 1u << i | (1u << i == NEAP_JSON_NUMBER ? NEAP_JSON_INTEGER : 0);
    return 0;
}

void neap_json_kinds_describe(neap_buffer *out, unsigned kinds)
{
    if (kinds & NEAP_JSON_NUMBER)
        kinds &= ~(unsigned)NEAP_JSON_INTEGER;
    for (unsigned i = 0; i < NEAP_COUNT(kind_names); i++)
        if (kinds >> i & 1)
            neap_buffer_printf(out, "%s%s", kind_names[i], kinds >> i > 1 ? " or " : "");
}
