#include "process_metrics.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static void report(neap_metrics *metrics, neap_metric_kind kind, const char *name, const char *help,
                   double value)
{
    neap_metric_set(neap_metrics_builtin(metrics, kind, name, help, NULL), value);
}

static void report_status(neap_metrics *metrics)
{
    static const struct {
        const char *field, *name, *help;
        double unit;
    } readings[] = {
        {"VmRSS:", "process_resident_memory_bytes", "Memory in use, with cached pages of local state.",
         NEAP_KIB},
        {"RssAnon:", "process_anonymous_memory_bytes", "Memory in use that no file backs.", NEAP_KIB},
        {"Threads:", "process_threads", "Threads.", 1},
    };
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        return;
    for (char line[256]; fgets(line, sizeof line, status);) {
        for (size_t i = 0; i < NEAP_COUNT(readings); i++) {
            size_t size = strlen(readings[i].field);
            if (strncmp(line, readings[i].field, size) == 0)
                report(metrics, NEAP_GAUGE, readings[i].name, readings[i].help,
                       strtod(line + size, NULL) * readings[i].unit);
        }
    }
    (void)fclose(status);
}

static void report_descriptors(neap_metrics *metrics)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        report(metrics, NEAP_GAUGE, "process_max_fds", "The limit on open files.", (double)limit.rlim_cur);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    int open = -1; /* The listing itself does not count. */
    for (const struct dirent *entry; (entry = readdir(folder));)
        open += entry->d_name[0] != '.';
    closedir(folder);
    report(metrics, NEAP_GAUGE, "process_open_fds", "Open files and sockets.", open);
}

neap_metrics *neap_process_metrics(void)
{
    neap_metrics *metrics = neap_metrics_create();
    report(metrics, NEAP_COUNTER, "process_cpu_seconds_total", "User and system time of all threads.",
           (double)clock() / CLOCKS_PER_SEC);
    report_status(metrics);
    report_descriptors(metrics);
    return metrics;
}
