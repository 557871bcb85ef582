#include "rank/preload/start.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rank/preload/connect.h"
#include "rank/preload/report.h"

static _Atomic pid_t announced; /* this process, and not a child of a fork; or 0 */

/* Every launcher but srun sets a variable whose name ends in RANK. rankfs-run reads the rest. */
static bool may_have_launcher(void)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (memmem(*entry, strcspn(*entry, "=") + 1, "RANK=", strlen("RANK=")))
            return true;
    return getenv("SLURM_STEP_NUM_TASKS");
}

void start_announce(void)
{
    if (may_have_launcher() && connect_and_tell(NOTICE_STARTED))
        announced = getpid();
}

static int is_runtime(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    return strstr(library->dlpi_name, MPI_LIBRARY) || strstr(library->dlpi_name, TORCH_LIBRARY);
}

/* A report holds the process up, and a script's tools fail all the time. */
void start_note_exit(const struct exit_call *call)
{
    if (announced != getpid() || !atomic_exchange(&announced, 0))
        return;
    if (call->status && dl_iterate_phdr(is_runtime, NULL))
        report_early_exit(call->status, call->frames);
    else
        connect_and_tell(NOTICE_NO_RANK);
}
