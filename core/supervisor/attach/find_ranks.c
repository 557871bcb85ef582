#include "supervisor/attach/find_ranks.h"

#include <stdio.h>
#include <unistd.h>

#include "base/sorted.h"
#include "inspect/python.h"
#include "protocol/channel.h"
#include "rank/guest/runtime.h"
#include "symbols/owner.h"

#define SHELLS "sh ash bash dash ksh* zsh* csh tcsh fish busybox rankfs-run*"

/* How likely a process is to be the rank, among those that were told the same. */
enum likelihood {
    IS_SHELL,
    IS_TOOL, /* such as time or tee */
    IS_PROGRAM,
    HAS_RUNTIME,
};

/* One process that a launcher has started, with those below it that were told the same. */
struct launched_task {
    struct launch_place place;
    struct launched_task *outer; /* the task that launched it, or NULL */
    bool launches;

    const struct host_process *rank;
    enum likelihood likelihood;

    /* For a worker of mp.spawn: its parent, and how many workers that has. */
    const struct host_process *spawner;
    int workers;
};

struct process_role {
    struct launched_task *task; /* that it is part of, or NULL */
    struct launched_task own;   /* if it begins one */
    int workers;                /* that it has started with mp.spawn */
};

static enum likelihood judge_process(pid_t pid, bool *has_torch)
{
    struct buffer maps = {0};
    proc_read(&maps, pid, 0, "maps");
    *has_torch = strstr(buffer_string(&maps), TORCH_LIBRARY);
    bool has_runtime = *has_torch || strstr(buffer_string(&maps), MPI_LIBRARY);
    buffer_free(&maps);
    if (has_runtime)
        return HAS_RUNTIME;

    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    if (readlink(link, program, sizeof(program) - 1) < 0 ||
        owner_matches(SHELLS, basename(program)))
        return IS_SHELL;
    bool is_tool = owner_matches("/bin/* /usr/bin/* /usr/sbin/*", program) &&
                   owner_of_object(program) != CODE_INTERPRETER;
    return is_tool ? IS_TOOL : IS_PROGRAM;
}

/* The number that mp.spawn has given a worker, or -1 if the process is none. */
static int read_worker_number(pid_t pid)
{
    static const struct python_argument number = {"/torch/multiprocessing/spawn.py", "_wrap", 1};
    struct process process = {.pid = pid};
    struct python python = {0};
    const struct process_thread *main_thread =
        process_update(&process) ? NULL : process_thread_at(&process, 0);
    int found = main_thread && python_update(&python, &process) > 0
                    ? python_read_argument(&python, &process, main_thread->own_tid, &number)
                    : -1;
    python_close(&python);
    process_close(&process);
    return found < RANK_LIMIT ? found : -1;
}

/* A batch script has a task's variables too, and so has all that it starts. */
static bool read_place(pid_t pid, struct launch_place *place)
{
    rankfs_runtime_describe_another(pid);
    bool is_placed = rankfs_runtime_place(place) && place->launcher != SLURM_JOB;
    rankfs_runtime_describe_another(0);
    return is_placed;
}

static bool was_launched_by(const struct launch_place *inner, const struct launched_task *task)
{
    const struct launch_place *outer = &task->place;
    bool is_elsewhere = inner->rank != outer->rank || inner->size != outer->size;
    if (task->spawner)
        return false;
    /* A rank may set RANK for its children, or hide its launcher's variables from them. */
    if (inner->launcher == SCRIPT)
        return outer->launcher != TORCHRUN && is_elsewhere && inner->size > 1;
    if (inner->launcher == outer->launcher)
        return is_elsewhere || inner->identity.id != outer->identity.id;
    return inner->launcher < outer->launcher || outer->launcher == SCRIPT;
}

static void begin_task(struct process_role *role, const struct launch_place *place)
{
    role->own = (struct launched_task){.place = *place, .outer = role->task};
    if (role->task)
        role->task->launches = true;
    role->task = &role->own;
}

/* `above` is the role of its parent, or NULL if that is not chosen. */
static void find_role(struct process_role *role, struct process_role *above,
                      const struct host_process *process)
{
    struct launch_place place;
    role->task = above ? above->task : NULL;
    if (read_place(process->pid, &place) && (!role->task || was_launched_by(&place, role->task)))
        begin_task(role, &place);

    bool has_torch;
    enum likelihood likelihood = judge_process(process->pid, &has_torch);
    struct launched_task *task = role->task;
    bool may_be_worker =
        has_torch && !(task && (task->spawner || task->place.launcher == TORCHRUN));
    int number = may_be_worker ? read_worker_number(process->pid) : -1;
    if (number >= 0) {
        /* A worker that is asked for alone has only the variables of its parent's task. */
        struct launched_task *outer = task == &role->own ? NULL : task;
        role->task = outer;
        begin_task(role, &(struct launch_place){.launcher = NO_LAUNCHER, .rank = number});
        role->own.spawner = process->parent ?: process;
        role->own.workers = number + 1;
        if (above)
            above->workers = MAX(above->workers, number + 1);
    }

    task = role->task;
    if (task && (!task->rank || likelihood > task->likelihood)) {
        task->rank = process;
        task->likelihood = likelihood;
    }
}

/* Where each task of a launcher spawns workers, they are taken to be numbered task by task. */
static void place_worker(struct launched_task *task)
{
    struct launch_place *place = &task->place;
    const struct launch_place *outer = task->outer ? &task->outer->place : NULL;
    place->size = task->workers;
    if (outer && outer->size > 1 && outer->size <= RANK_LIMIT / task->workers) {
        place->identity = outer->identity;
        place->rank += outer->rank * task->workers;
        place->size *= outer->size;
    } else {
        place->identity.parent = (uint64_t)task->spawner->pid;
        snprintf(place->identity.run, RUN_NAME_LIMIT, "spawn-%d", task->spawner->pid);
    }
}

static uint64_t job_id(const struct launch_place *place)
{
    return table_key(&place->size, sizeof(place->size),
                     place->identity.id ?: place->identity.parent);
}

/* Of two tasks with one place, one is a rank's child whose parent has ended. */
static int compare_tasks(const void *left, const void *right)
{
    const struct launched_task *a = left, *b = right;
    return COMPARE(job_id(&a->place), job_id(&b->place)) ?: COMPARE(a->place.rank, b->place.rank)
           ?: COMPARE(b->likelihood, a->likelihood)
           ?: COMPARE(a->rank->stat.started, b->rank->stat.started)
           ?: COMPARE(a->rank->pid, b->rank->pid);
}

static int add_rank(struct buffer *jobs, const struct launched_task *task,
                    const struct launched_task *previous)
{
    const struct launch_place *place = &task->place;
    if (!previous || job_id(&previous->place) != job_id(place)) {
        struct found_job job = {.id = job_id(place), .size = place->size};
        memcpy(job.name, place->identity.run, sizeof(job.name));
        if (!buffer_append(jobs, &job, sizeof(job)))
            return -ENOMEM;
    } else if (previous->place.rank == place->rank) {
        return 0;
    }
    struct found_job *job = BUFFER_ITEMS(jobs, struct found_job);
    job += BUFFER_COUNT(jobs, struct found_job) - 1;
    job->is_parallel |= task->likelihood >= (place->size > 1 ? IS_PROGRAM : HAS_RUNTIME);
    buffer_append(&job->ranks, &(struct found_rank){place->rank, task->rank->pid},
                  sizeof(struct found_rank));
    return buffer_error(&job->ranks);
}

int find_ranks(struct buffer *jobs, const struct buffer *processes)
{
    const struct host_process *all = BUFFER_ITEMS(processes, struct host_process);
    size_t count = BUFFER_COUNT(processes, struct host_process);
    struct process_role *roles = calloc(count + 1, sizeof(*roles));
    if (!roles)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const struct host_process *parent = all[i].parent;
        if (all[i].is_chosen)
            find_role(&roles[i], parent && parent->is_chosen ? &roles[parent - all] : NULL,
                      &all[i]);
    }

    struct buffer tasks = {0};
    for (size_t i = 0; i < count; i++) {
        struct launched_task task = roles[i].own;
        if (task.spawner) {
            task.workers = MAX(task.workers, roles[task.spawner - all].workers);
            place_worker(&task);
        }
        if (task.rank && !task.launches)
            buffer_append(&tasks, &task, sizeof(task));
    }
    sorted_sort(&tasks, sizeof(struct launched_task), compare_tasks);
    const struct launched_task *sorted = BUFFER_ITEMS(&tasks, struct launched_task);
    int error = buffer_error(&tasks);
    for (size_t i = 0; i < BUFFER_COUNT(&tasks, struct launched_task) && !error; i++)
        error = add_rank(jobs, &sorted[i], i ? &sorted[i - 1] : NULL);
    buffer_free(&tasks);
    free(roles);
    return error;
}

int find_ranks_add_lone(struct buffer *jobs, pid_t pid)
{
    struct found_job job = {.id = (uint64_t)pid, .size = 1};
    snprintf(job.name, sizeof(job.name), "%d", pid);
    if (!buffer_append(&job.ranks, &(struct found_rank){0, pid}, sizeof(struct found_rank)) ||
        !buffer_append(jobs, &job, sizeof(job)))
        buffer_free(&job.ranks);
    return job.ranks.size ? 0 : -ENOMEM;
}

void found_jobs_free(struct buffer *jobs)
{
    for (size_t i = 0; i < BUFFER_COUNT(jobs, struct found_job); i++)
        buffer_free(&BUFFER_ITEMS(jobs, struct found_job)[i].ranks);
    buffer_free(jobs);
}
