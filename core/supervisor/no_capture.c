/* Stands in for supervisor/stacks until that is built. */
#include <errno.h>

#include "supervisor/stacks/capture.h"

__attribute__((weak)) int capture_stacks(const struct capture_request *request)
{
    (void)request;
    return -ENOSYS;
}

__attribute__((weak)) int capture_site_names(const struct capture_request *request)
{
    (void)request;
    return -ENOSYS;
}

__attribute__((weak)) void binaries_hold(struct binaries *binaries, pid_t pid)
{
    (void)binaries, (void)pid;
}
