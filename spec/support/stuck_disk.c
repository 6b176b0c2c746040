/* Preloaded into a job, this gives it a disk that never finishes a write. */
#include <poll.h>
#include <stddef.h>

int fdatasync(int descriptor)
{
    (void)descriptor;
    for (;;)
        poll(NULL, 0, -1);
}
