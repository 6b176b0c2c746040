/* The fixture's ways to meddle with a copy's file. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../core/state/catalog.h" /* Another layer has a header of this name. */
#include "fixture.h"

neap_buffer read_file(const char *path)
{
    neap_buffer contents = {0};
    int file = open(path, O_RDONLY);
    assert_true(file >= 0);
    for (ssize_t got; (got = read(file, neap_buffer_reserve(&contents, NEAP_MIB), NEAP_MIB)) > 0;)
        contents.size += (size_t)got;
    close(file);
    return contents;
}

/* A file's times may tick more slowly than this test runs, so it sets one. */
void overwrite_file(const char *path, const char *bytes, size_t size)
{
    int file = open(path, O_WRONLY | O_TRUNC | O_CREAT, 0600);
    assert_int_equal(write(file, bytes, size), size);
    assert_int_equal(futimens(file, (struct timespec[]){{1, 0}, {1, 0}}), 0);
    close(file);
}

neap_buffer make_copy(fixture *self)
{
    for (int round = 1; round <= 3; round++) {
        write_numbered(self, ENTRIES, round);
        checkpoint(self, (char[]){(char)('0' + round), '\0'});
    }
    close_state(self);
    return read_file(self->path);
}

MDB_txn *begin_editing(const char *path)
{
    MDB_env *env;
    MDB_txn *txn;
    assert_int_equal(mdb_env_create(&env), 0);
    assert_int_equal(mdb_env_set_mapsize(env, 16 * NEAP_MIB), 0);
    assert_int_equal(mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK, 0600), 0);
    assert_int_equal(mdb_txn_begin(env, NULL, 0, &txn), 0);
    return txn;
}

void edit_record(MDB_txn *txn, int section, neap_bytes key, neap_bytes value)
{
    MDB_dbi database;
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val whole_key = neap_val_of(neap_section_key(room, section, key)), data = neap_val_of(value);
    assert_int_equal(mdb_dbi_open(txn, NULL, 0, &database), 0);
    assert_int_equal(value.data ? mdb_put(txn, database, &whole_key, &data, 0)
                                : mdb_del(txn, database, &whole_key, NULL),
                     0);
}

void end_editing(MDB_txn *txn)
{
    MDB_env *env = mdb_txn_env(txn);
    assert_int_equal(mdb_txn_commit(txn), 0);
    mdb_env_close(env);
}

void rewrite_record(const char *path, int section, neap_bytes key, neap_bytes value)
{
    MDB_txn *txn = begin_editing(path);
    edit_record(txn, section, key, value);
    end_editing(txn);
}
