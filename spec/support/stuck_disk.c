/* Preloaded into a job, this gives it a disk that never finishes a write. */
#include <unistd.h>

int fdatasync(int descriptor)
{
    (void)descriptor;
    for (;;)
        pause();
}
