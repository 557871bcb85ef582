/*
 * What rankfs_torch.py calls: it opens and closes the rank's trace, and brackets the making of
 * groups.
 */
#include <stdlib.h>

#include "rank/torch/calls.h"
#include "rank/torch/hooks.h"
#include "rank/tracker/tracker.h"

#pragma GCC visibility push(default)

/* Returns NULL, or why the process cannot be traced. */
const char *rankfs_torch_attach(const char *version);

/* Returns 0, or a negative errno if there is no trace; librankfs has then said why. */
int rankfs_torch_join(int rank, int size, const char *rendezvous, int is_main_thread);
void rankfs_torch_leave(int keep_trace_open);

/* See struct group_name. */
void rankfs_torch_begin_new_group(const char *call, const char *key, const char *shown,
                                  const int *members, int size);
void rankfs_torch_end_new_group(int met);
void rankfs_torch_name_backends(const char *key, const char *shown, const int *members, int size);

void rankfs_torch_expect_unseen(const char *backend);

#pragma GCC visibility pop

static bool is_attached, leaves_at_exit;
static const char *problem;

/* For a thread that ends inside a call. */
static void cut_short(struct call *call)
{
    call_returned(call);
    state_begin();
    call_stop(call, OUTCOME_FAILED, NULL);
    state_end();
    call_leave(call);
    *torch_thread() = (struct torch_thread){0};
}

const struct tracker_runtime runtime = {
    .kind = SNAPSHOT_RUNTIME_TORCH,
    .thread_scratch = sizeof(struct torch_thread),
    .cut_short = cut_short,
};

/*
 * A child, such as a data loader's worker, has the tracker's locks as some other thread left them.
 */
static void stop_after_fork(void)
{
    hooks_enable(false);
    problem = "this process was forked from one that has been a rank";
}

/* PyTorch, unlike MPI, lets a program end without leaving its groups. */
static void leave_at_exit(int status, void *unused)
{
    (void)unused;
    if (status == EXIT_SUCCESS && !problem)
        rankfs_torch_leave(false);
}

const char *rankfs_torch_attach(const char *version)
{
    if (!is_attached) {
        is_attached = true;
        tracker_set_version(version);
        tracker_allow_threads();
        problem = hooks_install();
        pthread_atfork(NULL, NULL, stop_after_fork);
    }
    return problem;
}

int rankfs_torch_join(int rank, int size, const char *rendezvous, int is_main_thread)
{
    if (is_main_thread)
        python_site_set_main_thread();
    state_begin();
    state.rank = rank;
    state.other_threads = OTHERS_JOINED;
    tracker_set_phase(SNAPSHOT_STARTING);
    state_end();
    rankfs_runtime_set_rendezvous(rendezvous);
    int error = tracker_open(rank, size);
    hooks_enable(!error);
    /* After librankfs has added its own, so that this one runs first. */
    if (!error && !leaves_at_exit)
        leaves_at_exit = !on_exit(leave_at_exit, NULL);
    return error;
}

void rankfs_torch_leave(int keep_trace_open)
{
    exceptions_note_leaving();
    state_begin();
    groups_start_again();
    if (!keep_trace_open)
        tracker_set_phase(SNAPSHOT_FINALIZED);
    state_end();
    if (keep_trace_open)
        rankfs_runtime_publish(); /* the launcher may kill it before the exception does */
    else
        tracker_close();
}

void rankfs_torch_begin_new_group(const char *call, const char *key, const char *shown,
                                  const int *members, int size)
{
    new_group_begin(call, &(struct group_name){key, shown, members, size});
}

void rankfs_torch_end_new_group(int met)
{
    new_group_end(met);
}

void rankfs_torch_name_backends(const char *key, const char *shown, const int *members, int size)
{
    state_begin();
    backends_name(own_thread, &(struct group_name){key, shown, members, size});
    bool has_started = state.phase == SNAPSHOT_STARTING;
    if (has_started)
        tracker_set_phase(SNAPSHOT_WORKING);
    state_end();
    /* Or an early crash would leave every rank looking stuck in init_process_group. */
    if (has_started)
        rankfs_runtime_publish();
}

void rankfs_torch_expect_unseen(const char *backend)
{
    unseen_expect(backend);
}
