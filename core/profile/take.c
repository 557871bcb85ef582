#include "profile/take.h"

#include "base/task.h"
#include "profile/from_events.h"
#include "profile/from_snapshot.h"

static int add_ranks(struct profile *profile, struct run *run, unsigned parts)
{
    struct buffer list = {0};
    struct ranks all = {0}, added = {0};
    struct site_finder finder = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&list, int) && !error; i++) {
        int rank = BUFFER_ITEMS(&list, int)[i];
        size = MAX(size, rank + 1);
        if (run->format == FORMAT_RANKFS)
            error = profile_add_from_snapshot(profile, run, rank, parts, &finder);
        else
            error = profile_add_from_events(profile, run, rank, parts);
        if (!error)
            ranks_add(&added, rank);

        /* A rank that cannot be read is left out, and `status` says why. */
        if (error != -ENOMEM)
            error = task_check();
    }
    if (size > 0)
        ranks_add_range(&all, (struct rank_range){0, size - 1});
    ranks_add_difference(&profile->left_out, &all, &added);

    site_finder_close(&finder);
    ranks_free(&all);
    ranks_free(&added);
    buffer_free(&list);
    return error;
}

int profile_take(struct profile *profile, struct run *run, unsigned parts)
{
    int error = run ? add_ranks(profile, run, parts) : 0;
    return error ?: profile_finish(profile);
}
