/* Claiming state folders. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "neap/state_folder.h"

static bool claim(fixture *self, neap_state_folder *folder, bool shared)
{
    char *root = neap_format("%s/not/there", self->folder);
    bool claimed = neap_state_folder_claim(folder, root, "job-1", shared, &self->error);
    free(root);
    return claimed;
}

/* Returns once the child holds the folder. It keeps it until it is killed, or this process ends. */
static pid_t claim_in_child(fixture *self, char id[NEAP_ID_SIZE], int *lifeline)
{
    int up[2], down[2];
    assert_int_equal(pipe(up) | pipe(down), 0);
    pid_t child = fork();
    if (child == 0) {
        neap_state_folder folder;
        close(down[1]);
        _exit(!claim(self, &folder, true) || write(up[1], folder.id, NEAP_ID_SIZE) < 0 ||
              read(down[0], id, 1) < 0);
    }
    close(up[1]);
    close(down[0]);
    assert_int_equal(read(up[0], id, NEAP_ID_SIZE), NEAP_ID_SIZE);
    close(up[0]);
    *lifeline = down[1];
    return child;
}

static void each_process_gets_its_own_folder_and_a_killed_one_frees_it(void **shared)
{
    fixture *self = *shared;
    char id[NEAP_ID_SIZE];
    int lifeline;
    pid_t child = claim_in_child(self, id, &lifeline);

    neap_state_folder first, second;
    assert_false(claim(self, &first, false));
    assert_mentions(self->error.message, "in use by another process");
    MUST(self, claim(self, &second, true));
    assert_mentions(second.path, "/not/there/job-1/1");
    assert_string_not_equal(second.id, id);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    close(lifeline);
    MUST(self, claim(self, &first, true));
    assert_mentions(first.path, "/not/there/job-1/0");
    assert_string_equal(first.previous_id, id);
    assert_string_not_equal(first.id, id);
    neap_state_folder_release(&first);
    neap_state_folder_release(&second);
}

static void leave_identity(fixture *self, const char *text)
{
    neap_state_folder folder;
    MUST(self, claim(self, &folder, false));
    char *path = neap_format("%s/neap-folder", folder.path);
    neap_state_folder_release(&folder);
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
    free(path);
}

static void a_newer_folder_is_refused(void **shared)
{
    fixture *self = *shared;
    neap_state_folder folder;
    leave_identity(self, "neap state folder 2\nanything\n");
    assert_false(claim(self, &folder, true));
    assert_mentions(self->error.message, "version 2");
}

static void a_damaged_folder_is_mended(void **shared)
{
    fixture *self = *shared;
    neap_state_folder folder;
    leave_identity(self, "neap state folder 1\n12 and then much that is longer than an id\n");
    MUST(self, claim(self, &folder, false));
    assert_true(was_logged(self, "damaged"));
    neap_state_folder before = folder;
    assert_int_equal(strlen(before.id), NEAP_ID_SIZE - 1);
    neap_state_folder_release(&folder);
    MUST(self, claim(self, &folder, false));
    assert_string_equal(folder.previous_id, before.id);
    neap_state_folder_release(&folder);
}

static void a_root_that_is_a_file_is_named_in_the_error(void **shared)
{
    fixture *self = *shared;
    neap_state_folder folder;
    checkpoint(self, "makes the file");
    assert_false(neap_state_folder_claim(&folder, self->path, "job-1", true, &self->error));
    assert_mentions(self->error.message, self->path);
    assert_mentions(self->error.message, "--state-dir");
}

int run_folder_tests(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(each_process_gets_its_own_folder_and_a_killed_one_frees_it),
        STATE_TEST(a_newer_folder_is_refused),
        STATE_TEST(a_damaged_folder_is_mended),
        STATE_TEST(a_root_that_is_a_file_is_named_in_the_error),
    };
    return cmocka_run_group_tests_name("folders", tests, NULL, NULL);
}
