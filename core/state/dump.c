#include "dump.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catalog.h"
#include "crash_handler.h"

#define OPEN_TIMEOUT_S 60

/* Comes before each record. The last has a code, and no record. */
typedef struct {
    int64_t code;
    size_t key_size, data_size;
} header;

static _Noreturn void finish(FILE *out, int code)
{
    _exit(fwrite(&(header){.code = code}, sizeof(header), 1, out) != 1 || fflush(out) != 0);
}

static void finish_damaged(void *out)
{
    finish(out, MDB_CORRUPTED);
}

static int open_cursor(const char *path, size_t file_bytes, MDB_cursor **cursor)
{
    /* The margin turns a wild read past the file's end into a fault. */
    size_t map_bytes = (file_bytes / NEAP_MIB + 1) * 2 * NEAP_MIB;
    MDB_env *env;
    int code = mdb_env_create(&env);
    if (code != 0)
        return code;
    neap_crash_handler_install(env);
    mdb_env_set_mapsize(env, map_bytes);
    code = mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_RDONLY, 0);
    /* A damaged header can ask for an absurd map. */
    if ((code == ENOMEM || code == EINVAL) &&
        mmap(NULL, map_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED)
        return MDB_CORRUPTED;
    MDB_txn *txn;
    MDB_dbi database;
    if (code == 0 && (code = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn)) == 0 &&
        (code = mdb_dbi_open(txn, NULL, 0, &database)) == 0)
        code = mdb_cursor_open(txn, database, cursor);
    return code;
}

/* Returns the code that ended it. */
static int send_records(MDB_cursor *cursor, MDB_val key, size_t file_bytes, FILE *out)
{
    MDB_val data = {0};
    int code = mdb_cursor_get(cursor, &key, &data, key.mv_size ? MDB_SET_RANGE : MDB_FIRST);
    if (code == MDB_NOTFOUND && mdb_txn_id(mdb_cursor_txn(cursor)) > 0)
        return MDB_CORRUPTED; /* Every commit writes the catalog. */
    for (; code == 0 && key.mv_size < NEAP_ENGINE_KEY_ROOM && data.mv_size <= file_bytes;
         code = mdb_cursor_get(cursor, &key, &data, MDB_NEXT)) {
        /* Read every byte first, so that no fault comes in the middle of a record. */
        volatile uint64_t sum = neap_catalog_checksum(neap_bytes_of_val(key), neap_bytes_of_val(data));
        (void)sum;
        if (fwrite(&(header){0, key.mv_size, data.mv_size}, sizeof(header), 1, out) != 1 ||
            fwrite(key.mv_data, 1, key.mv_size, out) != key.mv_size ||
            fwrite(data.mv_data, 1, data.mv_size, out) != data.mv_size)
            _exit(1); /* The parent has stopped reading, or has died. */
    }
    return code == MDB_NOTFOUND ? code : MDB_CORRUPTED;
}

/* The parent has threads, whose locks nobody releases here. So the child uses only LMDB and a stream of its
 * own, and these allocate only as they open. glibc and mimalloc allow that after a fork; the alarm is for an
 * allocator that does not. */
static _Noreturn void run_child(int pipe_end, const char *path, size_t file_bytes, MDB_val from)
{
    sigset_t blocked; /* A signal to the whole process group is for the parent. */
    sigfillset(&blocked);
    for (const int *kept = (const int[]){SIGSEGV, SIGBUS, SIGFPE, SIGALRM, 0}; *kept; kept++)
        sigdelset(&blocked, *kept);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    (void)signal(SIGALRM, SIG_DFL);
    alarm(OPEN_TIMEOUT_S);
    dup2(pipe_end, 0);
    closefrom(1); /* Above all the state folder's lock, which must not outlive the parent. */

    static char buffer[32 * NEAP_KIB];
    FILE *out = fdopen(0, "w");
    if (!out || setvbuf(out, buffer, _IOFBF, sizeof buffer) != 0)
        _exit(1);
    neap_crash_handler_set(finish_damaged, out);
    MDB_cursor *cursor;
    int code = open_cursor(path, file_bytes, &cursor);
    alarm(0);
    finish(out, code ? code : send_records(cursor, from, file_bytes, out));
}

int neap_dump_start(neap_dump *dump, const char *path, size_t file_bytes, MDB_val from)
{
    neap_dump_stop(dump);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    if (!(dump->pipe = fdopen(ends[0], "r")))
        neap_exit_out_of_memory();
    if ((dump->child = fork()) == 0)
        run_child(ends[1], path, file_bytes, from);
    int code = dump->child < 0 ? errno : 0;
    close(ends[1]);
    return code;
}

static bool receive(neap_dump *dump, void *into, size_t size)
{
    size_t got = 0;
    do {
        clearerr(dump->pipe);
        got += fread((char *)into + got, 1, size - got, dump->pipe);
    } while (ferror(dump->pipe) && errno == EINTR);
    return got == size;
}

int neap_dump_next(neap_dump *dump, MDB_val *key, MDB_val *data)
{
    header head;
    if (!receive(dump, &head, sizeof head))
        return EPIPE;
    char *room = neap_buffer_reserve(&dump->record, head.key_size + head.data_size + 1);
    *key = (MDB_val){head.key_size, room};
    *data = (MDB_val){head.data_size, room + head.key_size};
    return receive(dump, room, head.key_size + head.data_size) ? (int)head.code : EPIPE;
}

void neap_dump_stop(neap_dump *dump)
{
    if (dump->pipe)
        (void)fclose(dump->pipe);
    if (dump->child > 0 && waitpid(dump->child, NULL, WNOHANG) == 0 && kill(dump->child, SIGKILL) == 0)
        while (waitpid(dump->child, NULL, 0) < 0 && errno == EINTR)
            continue;
    neap_buffer_free(&dump->record);
    *dump = (neap_dump){0};
}
