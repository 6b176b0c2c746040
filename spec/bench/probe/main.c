#include "client.h"
#include "probe.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int64_t positive(const char *text)
{
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (*end || value <= 0)
        fail("'%s' is not a positive number", text);
    return value;
}

static bool is(char **argv, int argc, const char *command, int arguments)
{
    return argc == arguments + 2 && strcmp(argv[1], command) == 0;
}

int main(int argc, char **argv)
{
    if (is(argv, argc, "create", 2))
        probe_create(argv[2], (int)positive(argv[3]));
    else if (is(argv, argc, "delete", 1))
        probe_delete(argv[2]);
    else if (is(argv, argc, "load", 3))
        probe_load(argv[2], positive(argv[3]), positive(argv[4]), 0);
    else if (is(argv, argc, "load", 4))
        probe_load(argv[2], positive(argv[3]), positive(argv[4]), (size_t)positive(argv[5]));
    else if (is(argv, argc, "watch", 1))
        probe_watch(argv[2]);
    else if (is(argv, argc, "expect", 3))
        probe_expect(argv[2], positive(argv[3]), positive(argv[4]));
    else if (is(argv, argc, "verify", 4))
        probe_verify(argv[2], argv[3], positive(argv[4]), positive(argv[5]));
    else if (argc >= 6 && argc % 2 == 0 && strcmp(argv[1], "latency") == 0)
        probe_latency(positive(argv[2]), positive(argv[3]), argv + 4, (size_t)(argc - 4) / 2);
    else
        fail("usage: probe create|delete|load|watch|expect|verify|latency ARGS...; see probe.h");
    return 0;
}
