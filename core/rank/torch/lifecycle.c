/*
 * What rankfs_torch.py calls: it opens and closes the rank's trace, and brackets the making of
 * groups.
 */
#include <stdlib.h>

#include "rank/torch/calls.h"
#include "rank/torch/gpu.h"
#include "rank/torch/hooks.h"
#include "rank/tracker/tracker.h"

#pragma GCC visibility push(default)

/* Returns NULL, or why the process cannot be traced. See hooks_install. */
const char *rankfs_torch_attach(const char *version, int uses_symbols, int has_own_hooks);

/* Returns 0, or a negative errno if there is no trace; librankfs has then said why. */
int rankfs_torch_join(int rank, int size, const char *rendezvous, int is_main_thread);
void rankfs_torch_leave(int keep_trace_open);

/* Before the program aborts all its groups. */
void rankfs_torch_abort(void);

/* See struct group_name. */
void rankfs_torch_begin_new_group(const char *call, const char *key, const char *shown,
                                  const int *members, int size);
void rankfs_torch_end_new_group(int met);
void rankfs_torch_name_backends(const char *key, const char *shown, const int *members, int size);

/* Whether hooks.c follows the backend of this name that is about to be named. */
int rankfs_torch_follows(const char *backend);
int rankfs_torch_sees_waits(int on_gpu);
void rankfs_torch_expect_unseen(void);

#pragma GCC visibility pop

static bool is_attached, leaves_at_exit, has_made_world;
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
    calls_are_followed = false;
    problem = "this process was forked from one that has been a rank";
}

/* PyTorch, unlike MPI, lets a program end without leaving its groups. */
static void leave_at_exit(int status, void *unused)
{
    (void)unused;
    if (status == EXIT_SUCCESS && !problem)
        rankfs_torch_leave(false);
}

const char *rankfs_torch_attach(const char *version, int uses_symbols, int has_own_hooks)
{
    if (!is_attached) {
        is_attached = true;
        tracker_set_version(version);
        tracker_allow_threads();
        if (uses_symbols)
            hooks_install(has_own_hooks);
        waits_are_seen[false] = hooks_see_reducers();
        waits_are_seen[true] = gpu_install();
        pthread_atfork(NULL, NULL, stop_after_fork);
    }
    return problem;
}

/* Only an init_process_group that has failed leaves a run that the next can go on with. */
static void end_last_run(void)
{
    if (!has_made_world)
        return;
    has_made_world = false;
    rankfs_torch_leave(false);
    rankfs_runtime_end_run();
    state_begin();
    pending_forget_all();
    groups_start_again();
    state.incomplete = false;
    state_end();
}

int rankfs_torch_join(int rank, int size, const char *rendezvous, int is_main_thread)
{
    end_last_run();
    if (is_main_thread)
        python_site_set_main_thread();
    state_begin();
    state.rank = rank;
    state.other_threads = OTHERS_JOINED;
    tracker_set_phase(SNAPSHOT_STARTING);
    state_end();
    rankfs_runtime_set_rendezvous(rendezvous);
    int error = tracker_open(rank, size);
    calls_are_followed = !error;
    /* After librankfs has added its own, so that this one runs first. */
    if (!error && !leaves_at_exit)
        leaves_at_exit = !on_exit(leave_at_exit, NULL);
    return error;
}

void rankfs_torch_leave(int keep_trace_open)
{
    exceptions_note_leaving();
    if (keep_trace_open) {
        rankfs_runtime_publish(); /* the launcher may kill it before the exception does */
        return;
    }
    state_begin();
    tracker_set_phase(SNAPSHOT_FINALIZED);
    state_end();
    tracker_close();
}

void rankfs_torch_abort(void)
{
    state_begin();
    pending_abort_all();
    state_end();
}

void rankfs_torch_begin_new_group(const char *call, const char *key, const char *shown,
                                  const int *members, int size)
{
    gpu_read_settings();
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
    has_made_world = true;
    if (has_started)
        tracker_set_phase(SNAPSHOT_WORKING);
    state_end();
    /* Or an early crash would leave every rank looking stuck in init_process_group. */
    if (has_started)
        rankfs_runtime_publish();
}

int rankfs_torch_follows(const char *backend)
{
    return hooks_follow(backend);
}

int rankfs_torch_sees_waits(int on_gpu)
{
    return waits_are_seen[on_gpu != 0];
}

void rankfs_torch_expect_unseen(void)
{
    unseen_expect();
}
