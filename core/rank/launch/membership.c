#include "rank/launch/membership.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/proc.h"
#include "base/text.h"
#include "host/host.h"
#include "host/slots.h"
#include "rank/launch/process.h"
#include "store/run_folder.h"

/* How many launches that share a name may start at once and still be told apart. */
#define LAUNCHES_SEARCHED 16

#define CLAIM_TRIES 100

/* Ranks past the first few give those a start in making the run: this much for each doubling. */
#define FIRST_RANKS 16
#define HEAD_START (50 * MILLISECOND)

/* A run in which no rank lives takes no more ranks once it has been still for this long. */
#define JOINING_TIME (60 * SECOND)

/* A live rank's heartbeat is written at least this often. */
#define SILENCE (5 * SECOND)

/* By how much the times of files and of a process's start may be off. */
#define CLOCK_STEP (20 * MILLISECOND)

#define RANKS_SAMPLED 16

/*
 * In a job of up to so many ranks, each looks in all hosts' files for an earlier holder of its
 * place. Only a launch with no id needs that in a larger one, and looks through so many ranks.
 */
#define SMALL_JOB 256
#define SLOTS_SEARCHED 4096

struct run_name {
    char text[RUN_NAME_LIMIT + 24];
};

struct membership_claim {
    struct membership *member;
    const struct launch *launch;
    uint64_t random;
    int source;
    uint64_t last_number; /* of the runs with the launch's name; 0 if there is none */
    uint64_t last_order;  /* the greatest of those of them that were read */
    bool has_found_run;   /* of this launch, whether or not it has a place */
    int slots_searched;
};

static struct run_name name_run(const struct launch *launch, uint64_t number)
{
    struct run_name name;
    snprintf(name.text, sizeof(name.text), number > 1 ? "%s~%" PRIu64 : "%s", launch->identity.run,
             number);
    return name;
}

static int note_number(const char *name, void *context)
{
    struct membership_claim *claim = context;
    size_t length = strlen(claim->launch->identity.run);
    uint64_t number = 1;
    if (!strncmp(name, claim->launch->identity.run, length) &&
        (!name[length] ||
         (name[length] == '~' && !text_parse_number(name + length + 1, UINT32_MAX, &number))))
        claim->last_number = MAX(claim->last_number, number);
    return 0;
}

static bool run_exists(const struct membership_claim *claim, uint64_t number)
{
    return !faccessat(claim->source, name_run(claim->launch, number).text, F_OK, 0);
}

/* SOURCE may hold any number of old runs, so it is listed only for a name that is used again. */
static int find_last_number(struct membership_claim *claim)
{
    /* Opening the folder makes an NFS client forget the names that it once found absent. */
    int folder = file_open(claim->source, ".", O_RDONLY | O_DIRECTORY, NULL);
    file_close(&folder);
    if (!claim->launch->identity.name_is_new || run_exists(claim, 2))
        return file_list(claim->source, note_number, claim);
    claim->last_number = run_exists(claim, 1);
    return 0;
}

static int open_source(const char *path)
{
    char partial[PATH_MAX];
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (const char *end = path; fd < 0 && errno == ENOENT && *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof(partial), "%.*s", (int)(end - path), path);
        if (mkdir(partial, 0777) && errno != EEXIST)
            break;
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return fd < 0 ? -errno : fd;
}

/* Runs are ordered by the one clock that all hosts share: that of the filesystem. */
static uint64_t choose_order(const struct membership_claim *claim, struct timespec made)
{
    /* Lustre and sshfs keep whole seconds. */
    if (!made.tv_nsec)
        made.tv_nsec = time_now(CLOCK_REALTIME) % SECOND;
    return MAX((uint64_t)MAX(time_from_timespec(made), 0), claim->last_order + 1);
}

static int fill_run(int run, void *context)
{
    const struct membership_claim *claim = context;
    struct stat status;
    struct settings kept = SETTINGS_UNSET;
    settings_read(&kept, claim->source, FILE_NEXT, &(uint64_t){0}, -1, NULL);
    /* It is there from the start so that no NFS client remembers its absence. */
    int control = run_file_open(run, RUN_FILE(FILE_CONTROL), O_WRONLY | O_CREAT, &status);
    if (control < 0)
        return control;
    close(control);
    struct manifest manifest = {
        .order = choose_order(claim, status.st_mtim),
        .launch = claim->launch->identity.id,
        .size = claim->launch->size,
        .started = time_now(CLOCK_REALTIME),
        .batch_job = claim->launch->identity.batch_job,
        .parent = claim->launch->identity.parent,
        .attached = claim->launch->is_attached,
        .is_by_host = true,
    };
    process_describe_command(manifest.command, sizeof(manifest.command));
    process_find_own_code(manifest.own, sizeof(manifest.own));
    launch_describe_attempt(&claim->launch->identity, &manifest);
    manifest_keep_settings(&manifest, kept);
    return manifest_write(run, manifest);
}

/* In a sticky folder, the file that another user's mount made can only be emptied. */
static void use_up_kept_settings(int source)
{
    if (unlinkat(source, run_file_name(RUN_FILE(FILE_NEXT)).text, 0) && errno != ENOENT) {
        int fd = run_file_open(source, RUN_FILE(FILE_NEXT), O_WRONLY | O_TRUNC, NULL);
        file_close(&fd);
    }
}

/* It is no error if another rank gets there first. */
static int create_run(struct membership_claim *claim, const char *name)
{
    bool is_shared = host_filesystem(claim->source) == FILESYSTEM_SHARED;
    int error = (is_shared ? run_folder_create_in_turn : run_folder_create)(
        claim->source, name, claim->random, fill_run, claim);
    if (!error && !claim->launch->is_attached)
        use_up_kept_settings(claim->source);
    if (!error)
        fsync(claim->source);
    return faccessat(claim->source, name, F_OK, AT_SYMLINK_NOFOLLOW) ? error : 0;
}

/* One look at a run. All times are on its filesystem's clock. */
struct run_look {
    int run;
    int64_t now;
    int64_t process_start;

    int sampled, dead, undecided; /* ranks */
    int alive;                    /* on this host */
    int written;                  /* of the undecided: their files, since this process began */
    int64_t uptimes;              /* of the undecided, summed */
};

/* An empty file may be the claim of another rank that is asking the same question. */
static int is_recent(const char *name, void *context)
{
    const struct run_look *look = context;
    struct stat status;
    return !fstatat(look->run, name, &status, AT_SYMLINK_NOFOLLOW) && status.st_size &&
           time_from_timespec(status.st_mtim) > look->now - JOINING_TIME;
}

/* A rank's heartbeats may go to its host's beats, which some live rank of that host rewrites. */
static int64_t last_written(int run, const struct state *state)
{
    struct stat host = {0};
    uint64_t relay = state->file.identity.relay;
    int fd = relay ? run_file_open(run, HOST_FILE(FILE_BEATS, relay), O_RDONLY, &host) : -1;
    file_close(&fd);
    return MAX(time_from_timespec(state->status.st_mtim), time_from_timespec(host.st_mtim));
}

static void count_undecided(struct run_look *look, const struct state *state, int64_t written)
{
    look->undecided++;
    look->written += written > look->process_start;
    look->uptimes += state->file.heartbeat.uptime & (INT64_MAX / RANKS_SAMPLED);
}

static void count_rank(struct run_look *look, const struct state *state)
{
    int64_t written = last_written(look->run, state);
    bool local = state->file.identity.host_id == host_describe().id;
    int letter = local ? proc_state(state->file.identity.pid) : '?';
    if (state->sealed || state->file.heartbeat.phase == WRITER_EXITED || !letter || letter == 'Z' ||
        written < look->now - SILENCE)
        look->dead++;
    else if (local)
        look->alive++;
    else
        count_undecided(look, state, written);
}

/* Returns true once enough is known. */
static int sample_rank(struct rank_slot slot, void *context)
{
    struct run_look *look = context;
    struct rank_store store = rank_store_of(look->run, slot, O_RDONLY);
    struct state state;
    int error = state_read(&store, &state);
    state_read_relayed(&store, &state);
    rank_store_close(&store);
    if (error)
        return false;
    if (state.file.heartbeat.phase != WRITER_CLOSED && state.file.heartbeat.stage != STAGE_FINISHED)
        count_rank(look, &state);
    return ++look->sampled == RANKS_SAMPLED || look->alive;
}

/*
 * A launch is started again only when all of its ranks have ended, so one live rank settles it. A
 * file in which ranks have been sealed is written by their sealers too, so then only a beat counts.
 */
static bool has_ended(struct run_look look, const struct launch_identity *launch)
{
    int64_t began = time_now(CLOCK_MONOTONIC);
    struct run_look last = look;
    for (int64_t waited = 0;; waited = time_now(CLOCK_MONOTONIC) - began) {
        struct run_look next = look;
        next.now += waited;
        run_folder_each_slot(look.run, sample_rank, &next);
        if (next.alive || (next.written && !next.dead) ||
            (next.undecided == last.undecided && next.uptimes > last.uptimes))
            return false;
        last = next;
        if (!next.undecided || waited > SILENCE)
            return next.dead || next.undecided || (next.sampled && launch->ranks_meet) ||
                   !file_list(look.run, is_recent, &next);
        struct timespec pause = time_to_timespec(100 * MILLISECOND);
        nanosleep(&pause, NULL);
    }
}

/*
 * Whether a run that has a free place for this rank was left by an earlier launch. `now` is the
 * time on its filesystem's clock.
 *
 * Some launches look just like the one before: a job that is started again at the same address, or
 * torchrun's next attempt on several hosts. If a rank of the earlier one died before it opened its
 * trace, its successor must not fill that gap. This may watch the run for a few seconds, if ranks
 * on other hosts have only just fallen still.
 */
static bool run_is_stale(int run, const struct launch_identity *launch, int64_t now)
{
    struct run_look look = {.run = run, .now = now};
    if (!launch->id)
        return !file_list(run, is_recent, &look);
    if (!launch->id_recurs)
        return false;

    /* No earlier launch can have made its run after this process began. */
    struct stat manifest;
    look.process_start = now - process_age() + CLOCK_STEP;
    if (!fstatat(run, run_file_name(RUN_FILE(FILE_MANIFEST)).text, &manifest,
                 AT_SYMLINK_NOFOLLOW) &&
        time_from_timespec(manifest.st_mtim) > look.process_start)
        return false;
    return has_ended(look, launch);
}

/* Returns -EEXIST unless this trace of the same rank is a provisional one that gives way. */
static int check_holder(struct rank_slot slot, void *context)
{
    const struct membership_claim *claim = context;
    const struct launch *launch = claim->launch;
    struct state state;
    if (!slot.is_provisional || !*launch->notify || !launch->identity.id || launch->early.pid)
        return -EEXIST;
    if (state_load(claim->member->run, slot, &state))
        return 0;
    /* One that is sealed may be all that tells how an earlier launch ended. */
    bool gives_way = state.file.identity.host_id == host_describe().id &&
                     !(state.sealed && launch->identity.id_recurs);
    return gives_way ? 0 : -EEXIST;
}

static int search_slot(struct rank_slot slot, void *context)
{
    struct membership_claim *claim = context;
    int error = slot.rank == claim->launch->rank ? check_holder(slot, claim) : 0;
    return error ?: ++claim->slots_searched == SLOTS_SEARCHED;
}

/* With the claim's file, other hosts then see the entry before they can look for it. */
static int take_slot(struct membership_claim *claim, bool is_awaited)
{
    struct membership *member = claim->member;
    const struct launch *launch = claim->launch;
    struct slot_request request = {
        .run = member->run,
        .manifest = member->manifest.checksum,
        .rank = launch->rank,
        .is_provisional = launch->early.pid,
        .pid = launch->early.pid ?: getpid(),
        .spool_folder = launch->spool_folder,
        .check = check_holder,
        .context = claim,
    };
    int error = slot_claim(&member->store, &member->identity, &request);
    if (!error && is_awaited && member->store.share.is_shared)
        error = file_sync(member->store.fd);
    if (error)
        slot_close(&member->store, &member->identity);
    return error;
}

/*
 * The claim's file keeps out other hosts' ranks of this number while this one searches, and tells
 * the time on the filesystem's own clock.
 */
static int take_slot_with_care(struct membership_claim *claim)
{
    const struct launch *launch = claim->launch;
    int run = claim->member->run;
    struct run_file file = {FILE_CLAIM, launch->rank, .is_draft = launch->early.pid};
    struct stat status;
    int fd = run_file_open(run, file, O_WRONLY | O_CREAT | O_EXCL, &status);
    if (fd < 0)
        return fd;
    close(fd);
    claim->slots_searched = 0;
    bool searches = launch->size <= SMALL_JOB || !launch->identity.id;
    int error = searches ? run_folder_each_slot(run, search_slot, claim) : 0;
    error = MIN(error, 0);
    if (!error && run_is_stale(run, &launch->identity, time_from_timespec(status.st_mtim)))
        error = -EEXIST;
    error = error ?: take_slot(claim, searches);
    run_file_remove(run, file);
    return error;
}

/*
 * Returns -EEXIST if the run has no place for this rank. A large launch that cannot recur makes no
 * file for a rank: only a later process on the same host can have its id and its number.
 */
static int claim_rank(struct membership_claim *claim, const char *name)
{
    struct membership *member = claim->member;
    const struct launch *launch = claim->launch;
    member->run = file_open(claim->source, name, O_RDONLY | O_DIRECTORY, NULL);
    if (member->run < 0)
        return member->run;
    bool is_plain = launch->size > SMALL_JOB && launch->identity.id && !launch->identity.id_recurs;
    int error = is_plain ? take_slot(claim, false) : take_slot_with_care(claim);
    if (error)
        file_close(&member->run);
    return error;
}

/* A rank that is started by ssh lacks the variables of its batch job. */
static bool is_of_launch(const struct manifest *manifest, const struct launch *launch)
{
    uint64_t batch_job = launch->identity.batch_job;
    return manifest->is_by_host && manifest->launch == launch->identity.id &&
           manifest->size == launch->size &&
           (manifest->batch_job == batch_job || !manifest->batch_job || !batch_job);
}

static int join_numbered(struct membership_claim *claim, uint64_t number,
                         const struct manifest *manifest)
{
    struct membership *member = claim->member;
    struct run_name name = name_run(claim->launch, number);
    int64_t least_age = claim->launch->early.least_run_age;
    claim->has_found_run = true;
    if (least_age && time_now(CLOCK_REALTIME) - manifest->started < least_age)
        return -EEXIST;
    if (!realpath(claim->launch->source, member->path))
        return -errno;
    size_t length = strlen(member->path);
    snprintf(member->path + length, sizeof(member->path) - length, "/%s", name.text);
    member->manifest = *manifest;
    return claim_rank(claim, name.text);
}

/* Returns -EEXIST if there is no run to join. */
static int join_run(struct membership_claim *claim)
{
    const struct launch *launch = claim->launch;
    struct manifest manifest, latest = {0};
    uint64_t latest_number = 0;
    for (uint64_t back = 0; back < MIN(claim->last_number, LAUNCHES_SEARCHED); back++) {
        uint64_t number = claim->last_number - back;
        if (manifest_read(claim->source, name_run(launch, number).text, &manifest))
            continue;
        claim->last_order = MAX(claim->last_order, manifest.order);
        if (!is_of_launch(&manifest, launch))
            continue;
        if (manifest.parent == launch->identity.parent) {
            int error = join_numbered(claim, number, &manifest);
            if (error != -EEXIST)
                return error;
            break;
        }
        if (!latest_number) {
            latest_number = number;
            latest = manifest;
        }
    }
    return latest_number ? join_numbered(claim, latest_number, &latest) : -EEXIST;
}

static int find_and_join_run(struct membership_claim *claim)
{
    int error = find_last_number(claim);
    return error ? error : join_run(claim);
}

/* Else every rank of a large job would make a folder, only to lose the race and remove it. */
static int let_lower_ranks_go_first(struct membership_claim *claim)
{
    int64_t delay = 0;
    for (int rank = claim->launch->rank; rank >= FIRST_RANKS; rank /= 2)
        delay += HEAD_START;
    if (!delay || host_filesystem(claim->source) != FILESYSTEM_SHARED)
        return -EEXIST;
    struct timespec duration = time_to_timespec(delay);
    nanosleep(&duration, NULL);
    return find_and_join_run(claim);
}

/* A place that is taken may be the process's own by now, so an early claim makes no second run. */
static bool may_make_run(const struct membership_claim *claim)
{
    const struct early_claim *early = &claim->launch->early;
    return !early->pid || (early->may_make_run && !claim->has_found_run);
}

int membership_claim(struct membership *member, const struct launch *launch, uint64_t random)
{
    member->run = -1;
    member->store = rank_store_of(-1, (struct rank_slot){0}, O_RDWR);
    struct membership_claim claim = {member, launch, random, .source = -1};
    claim.source = may_make_run(&claim)
                       ? open_source(launch->source)
                       : file_open(AT_FDCWD, launch->source, O_RDONLY | O_DIRECTORY, NULL);
    int error = claim.source < 0 ? claim.source : find_and_join_run(&claim);
    if (error == -EEXIST && may_make_run(&claim))
        error = let_lower_ranks_go_first(&claim);
    for (int tries = 0; error == -EEXIST && may_make_run(&claim) && tries < CLAIM_TRIES; tries++) {
        error = create_run(&claim, name_run(launch, ++claim.last_number).text);
        if (!error)
            error = join_run(&claim);
    }
    file_close(&claim.source);
    return error;
}

int rankfs_runtime_claim(struct membership *member, const struct launch *launch, uint64_t random)
{
    return membership_claim(member, launch, random);
}
