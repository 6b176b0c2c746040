/* Checks that state stays exact and no output is lost, whatever happens to a job; see
 * simulation/simulation.h.
 *
 * NEAP_SEED=N runs that seed alone. NEAP_SEEDS=N runs up to N, from NEAP_FIRST_SEED or 1. */
#include <signal.h>
#include <stdlib.h>

#include "simulation/simulation.h"

#define USUAL_SEEDS 300

static uint64_t setting(const char *name, uint64_t fallback)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : fallback;
}

static void random_trouble_changes_no_result(void **state)
{
    (void)state;
    uint64_t last = setting("NEAP_SEED", setting("NEAP_SEEDS", USUAL_SEEDS));
    for (uint64_t seed = setting("NEAP_SEED", setting("NEAP_FIRST_SEED", 1)); seed <= last; seed++)
        sim_run_seed(seed);
}

/* cmocka catches neither a failed assertion nor a sanitizer's report, and the seed matters most then. */
static void explain_abort(int number)
{
    (void)number;
    sim_print_log(); /* NOLINT(bugprone-signal-handler): the process is ending anyway. */
}

__attribute__((visibility("default"))) void __asan_on_error(void);
void __asan_on_error(void)
{
    sim_print_log();
}

int main(void)
{
    (void)signal(SIGABRT, explain_abort);
    const struct CMUnitTest seeds[] = {
        cmocka_unit_test_teardown(random_trouble_changes_no_result, sim_explain_failure)};
    int failures = getenv("NEAP_SEED") ? 0 : sim_run_hazards() + sim_run_lookups() + sim_run_repartitions();
    return failures + cmocka_run_group_tests(seeds, NULL, NULL);
}
