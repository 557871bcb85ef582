#include "rank/launch/launch.h"

#include <stdio.h>

#include "host/seal.h"
#include "protocol/channel.h"
#include "rank/guest/guest.h"
#include "rank/guest/runtime.h"
#include "rank/launch/process.h"

void rankfs_runtime_describe_another(int pid)
{
    process_describe_another(pid);
}

static void ignore_variable(const char *name, const char *syntax)
{
    guest_warn("ignoring %s=%s: it takes %s", name, process_variable(name), syntax);
}

static void read_settings(struct launch *launch)
{
    const char *max_size = process_variable("RANKFS_MAX_SIZE");
    const char *spool = process_variable("RANKFS_SPOOL_DIR");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *name = setting_variable(setting);
        if (name && process_variable(name) &&
            settings_set(&launch->settings, setting, process_variable(name)))
            ignore_variable(name, setting_syntax(setting));
    }
    if (max_size && setting_parse_size(max_size, &launch->max_size))
        ignore_variable("RANKFS_MAX_SIZE", "a size from 64K up, such as 500M, or 0 for no limit");
    if (spool && (*spool != '/' || strlen(spool) >= sizeof(launch->spool_folder)))
        ignore_variable("RANKFS_SPOOL_DIR", "an absolute path of at most 351 bytes");
    else if (spool)
        snprintf(launch->spool_folder, sizeof(launch->spool_folder), "%s", spool);
}

int launch_read(struct launch *launch, const char *source, int rank, int size)
{
    int launcher_rank, launcher_size;
    bool launcher = launcher_find(&launcher_rank, &launcher_size);
    *launch = (struct launch){
        .rank = rank == -1 ? (launcher ? launcher_rank : 0) : rank,
        .size = size == -1 ? (launcher ? launcher_size : rank == -1) : size,
        .settings = SETTINGS_UNSET,
        .max_size = DEFAULT_MAX_SIZE,
        .spool_folder = DEFAULT_SPOOL_FOLDER,
    };
    if (process_variable(CHANNEL_VARIABLE))
        snprintf(launch->notify, sizeof(launch->notify), "%s", process_variable(CHANNEL_VARIABLE));

    /* No folder is how a program that always calls rankfs_open is run without a trace. */
    if (!source && !(source = process_variable("RANKFS_DIR")))
        return -EINVAL;
    if (snprintf(launch->source, sizeof(launch->source), "%s", source) >= PATH_MAX) {
        guest_warn("no trace: the folder's path is over %d bytes", PATH_MAX - 1);
        return -ENAMETOOLONG;
    }
    if (launch->rank < 0 || launch->rank >= (launch->size ? launch->size : RANK_LIMIT) ||
        size == 0 || launch->size > RANK_LIMIT) {
        guest_warn("no trace: there is no rank %d in a job of %d (the largest job is %d)",
                   launch->rank, launch->size, RANK_LIMIT);
        return -EINVAL;
    }
    launcher_identify(&launch->identity, launch->size);
    read_settings(launch);
    return 0;
}
