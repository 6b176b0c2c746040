#include "entry_index.h"

#include <assert.h>
#include <stdlib.h>

typedef struct neap_index_node {
    RB_ENTRY(neap_index_node) links;
    const neap_entry *entry;
} node;

static int compare_nodes(const node *a, const node *b)
{
    return neap_bytes_compare(neap_entry_key(a->entry), neap_entry_key(b->entry));
}

/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know a red-black tree's invariants. */
RB_GENERATE_INTERNAL(neap_index_tree, neap_index_node, links, compare_nodes, __attribute__((unused)) static)

void neap_entry_index_add(neap_entry_index *index, const neap_entry *entry)
{
    node *added = neap_realloc(NULL, sizeof *added);
    added->entry = entry;
    const node *existing = RB_INSERT(neap_index_tree, &index->tree, added);
    assert(!existing);
    index->bytes += sizeof *added;
}

void neap_entry_index_build(neap_entry_index *index, neap_refs *dirty, const neap_cache *cache)
{
    neap_refs_sort(dirty, cache); /* Each insert then takes the path of the last, which the CPU has cached. */
    for (size_t i = 0; i < dirty->count; i++) {
        const neap_entry *entry = neap_refs_visit(dirty, cache, i);
        if (entry->size > 0)
            neap_entry_index_add(index, entry);
    }
    index->built = true;
}

void neap_entry_index_remove(neap_entry_index *index, const neap_entry *entry)
{
    node *found = RB_FIND(neap_index_tree, &index->tree, &(node){.entry = entry});
    assert(found);
    RB_REMOVE(neap_index_tree, &index->tree, found);
    index->bytes -= sizeof *found;
    free(found);
}

const neap_entry *neap_entry_index_seek(const neap_entry_index *index, neap_bytes from, bool after)
{
    const neap_entry *best = NULL;
    for (const node *at = RB_ROOT(&index->tree); at;) {
        int order = neap_bytes_compare(neap_entry_key(at->entry), from);
        if (order > 0 || (order == 0 && !after)) {
            best = at->entry;
            at = RB_LEFT(at, links);
        } else {
            at = RB_RIGHT(at, links);
        }
    }
    return best;
}

static void free_nodes(node *root)
{
    if (!root)
        return;
    free_nodes(RB_LEFT(root, links));
    free_nodes(RB_RIGHT(root, links));
    free(root);
}

void neap_entry_index_clear(neap_entry_index *index)
{
    free_nodes(RB_ROOT(&index->tree));
    *index = (neap_entry_index){0};
}
