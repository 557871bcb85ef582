#include "supervisor/hang/judge.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/file.h"
#include "diagnosis/diagnosis.h"
#include "formats/native/native.h"
#include "stacks/rank_stacks.h"
#include "store/manifest.h"
#include "store/run_folder.h"
#include "supervisor/hang/hang_test.h"
#include "supervisor/hang/lease.h"
#include "supervisor/messages.h"

/* With no notice for this long, the rank has made progress or the job is suspended. */
#define NOTICE_PATIENCE (2 * SECOND)
#define LONGEST_TICK (3 * OVERDUE_INTERVAL)

/* The judges of a job ask about a thousand times a second for the lease, however many they are. */
#define LEASE_INTERVAL SECOND
#define LEASE_INTERVAL_PER_RANK MILLISECOND
#define LEASE_PATIENCE 10 /* intervals */

/* Reading the ranks takes at most one part in this many of the time. */
#define READING_SHARE 10

/* For the ranks' last dumps and stacks. One that is stopped depends on its rankfs-run to notice. */
#define DUMP_PATIENCE (20 * SECOND)
#define SILENT_DUMP_PATIENCE (3 * SECOND)

#define EXIT_WARNED 2

/* The worker's state. */
struct judging {
    const struct supervised *rank;
    int socket;
    bool has_warned;

    int64_t now; /* moves only while the rank runs and is overdue */
    int64_t ticked_at;
    struct abort_limits limits;

    struct lease lease;
    int64_t lease_interval;
    struct source *source;
    struct hang_test test;
};

/* Waits for a notice that is yet to come. Returns false if none does. */
static bool tick(struct judging *judging)
{
    struct abort_limits old;
    while (recv(judging->socket, &old, sizeof(old), MSG_DONTWAIT) > 0)
        continue;
    struct pollfd notices = {.fd = judging->socket, .events = POLLIN};
    if (poll(&notices, 1, NOTICE_PATIENCE / MILLISECOND) <= 0 ||
        recv(judging->socket, &judging->limits, sizeof(old), 0) != sizeof(old))
        return false;
    int64_t now = time_now(CLOCK_MONOTONIC);
    judging->now += MIN(now - judging->ticked_at, LONGEST_TICK);
    judging->ticked_at = now;
    return true;
}

static void warn_once(struct judging *judging, const char *why)
{
    if (!judging->has_warned)
        message_warn("--abort-after cannot end the job in %s: %s", judging->rank->path, why);
    judging->has_warned = true;
}

struct awaited_dump {
    int rank;
    bool silent;
    uint64_t dumps, stacks; /* their versions before the request */
};

static void list_awaited_dumps(struct run *run, struct buffer *list)
{
    struct buffer ranks = {0};
    run_ranks(run, &ranks);
    for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++) {
        int rank = BUFFER_ITEMS(&ranks, int)[i];
        struct observation seen;
        native_observe(run, rank, &seen);
        snapshot_free(&seen.snapshot);
        struct awaited_dump dump = {rank, seen.state == RANK_SILENT,
                                    native_version(run, rank, FILE_DUMPS),
                                    rank_stacks_version(run, rank)};
        if (dump.silent ? !dump.stacks : seen.state == RANK_RUNNING || seen.state == RANK_STALLED)
            buffer_append(list, &dump, sizeof(dump));
    }
    buffer_free(&ranks);
}

static bool has_come(struct run *run, const struct awaited_dump *dump, int64_t waited)
{
    if (waited >= (dump->silent ? SILENT_DUMP_PATIENCE : DUMP_PATIENCE))
        return true;
    return rank_stacks_version(run, dump->rank) != dump->stacks &&
           (dump->silent || native_version(run, dump->rank, FILE_DUMPS) != dump->dumps);
}

/* Returns false if the rank has stopped being overdue meanwhile. */
static bool have_all_dump(struct judging *judging)
{
    struct run *run = judging->test.run;
    struct buffer list = {0};
    list_awaited_dumps(run, &list);
    int64_t asked_at = judging->now;
    bool overdue = true;
    if (!native_setting_write(judging->source, run, SETTING_DUMP, "all"))
        for (size_t i = 0; overdue && i < BUFFER_COUNT(&list, struct awaited_dump); i++)
            while (overdue && !has_come(run, BUFFER_ITEMS(&list, struct awaited_dump) + i,
                                        judging->now - asked_at))
                overdue = tick(judging) && lease_hold(&judging->lease, judging->now) > 0;
    buffer_free(&list);
    return overdue;
}

/* Whoever makes the file prints, so the log has one diagnosis even if two judges get this far. */
static void print_diagnosis(struct judging *judging, enum hang_kind kind, const char *seconds)
{
    struct buffer text = {0};
    buffer_printf(&text, "rankfs-run: ending the job, as %s for %s s%s\n",
                  kind == HANG_DEADLOCK ? "a deadlock has lasted" : "no rank has completed a call",
                  seconds, kind == HANG_BUSY ? ", the limit of --abort-busy-after" : "");
    diagnosis_text(judging->test.run, &text);
    int fd =
        run_file_open(judging->rank->run, RUN_FILE(FILE_ENDED), O_WRONLY | O_CREAT | O_EXCL, NULL);
    if (fd != -EEXIST)
        fwrite(text.data, 1, text.size, stderr);
    if (fd >= 0)
        file_write(fd, text.data, text.size, 0);
    file_close(&fd);
    buffer_free(&text);
}

/* The dumps take a while, and give every rank a new heartbeat, so the test is made again. */
static bool end_job(struct judging *judging)
{
    if (!have_all_dump(judging))
        return false;
    enum hang_kind kind = hang_test_run(&judging->test, judging->limits, judging->now).kind;
    if (!kind || !tick(judging))
        return false;
    struct buffer seconds = {0};
    setting_put_seconds(&seconds, kind == HANG_BUSY ? judging->limits.busy : judging->limits.idle);
    /* The diagnosis reads the first line, and the second soon ends this process. */
    struct run *run = judging->test.run;
    int error = native_setting_write(judging->source, run, SETTING_HANG, setting_hang_name(kind));
    if (!error) {
        print_diagnosis(judging, kind, buffer_string(&seconds));
        error = native_setting_write(judging->source, run, SETTING_ENDED, buffer_string(&seconds));
    }
    if (error)
        warn_once(judging, strerror(-error));
    buffer_free(&seconds);
    return !error;
}

/* Returns how long to wait before the next test, or -1 if the job is being ended. */
static int64_t test_job(struct judging *judging)
{
    int64_t start = time_now(CLOCK_MONOTONIC);
    struct hang hang = hang_test_run(&judging->test, judging->limits, judging->now);
    int64_t cost = time_now(CLOCK_MONOTONIC) - start;
    if (hang.kind && end_job(judging))
        return -1;
    if (hang.unseen)
        warn_once(judging, "some of its ranks have no trace to show whether they make progress");
    return MAX(hang.kind ? judging->limits.idle : hang.earliest, cost * READING_SHARE);
}

/* Returns as lease_hold does. */
static int take_turn(struct judging *judging)
{
    int result = lease_hold(&judging->lease, judging->now);
    if (result <= 0 || judging->source)
        return result;
    const struct source_options options = {.format = FORMAT_RANKFS};
    return source_open(judging->rank->path, &options, &judging->source)
               ?: source_find_run(judging->source, NULL, &judging->test.run) ?: 1;
}

static void judge_while_overdue(struct judging *judging)
{
    int held = 0;
    int64_t lease_at = 0, test_at = 0;
    for (struct abort_limits last = {0}; tick(judging); last = judging->limits) {
        if (last.idle != judging->limits.idle || last.busy != judging->limits.busy)
            test_at = 0;
        if (held >= 0 && judging->now >= lease_at) {
            held = take_turn(judging);
            lease_at = judging->now + judging->lease_interval;
        }
        if (held < 0 && judging->rank->number == 0)
            warn_once(judging, strerror(-held));
        if (held <= 0 || judging->now < test_at)
            continue;
        int64_t pause = test_job(judging);
        if (pause < 0)
            break;
        test_at = judging->now + pause;
    }
    while (tick(judging)) /* until the rank has heard of the end */
        continue;
}

static int run_judge(void *context)
{
    struct judging *judging = context;
    struct manifest manifest = {0};
    manifest_read(judging->rank->run, ".", &manifest);
    judging->lease_interval =
        LEASE_INTERVAL + MAX(manifest.size, judging->rank->number) * LEASE_INTERVAL_PER_RANK;
    judging->lease = (struct lease){
        .run = judging->rank->run,
        .patience = LEASE_PATIENCE * judging->lease_interval,
    };
    judge_while_overdue(judging);
    lease_release(&judging->lease);
    return judging->has_warned ? EXIT_WARNED : 0;
}

static void start_judge(struct judge *judge, const struct supervised *rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    struct judging judging = {.rank = rank, .socket = ends[1], .has_warned = judge->has_warned};
    worker_start(&judge->worker, run_judge, &judging, 0);
    close(ends[1]);
    judge->socket = ends[0];
    if (!judge->worker.pid)
        file_close(&judge->socket);
}

void judge_note_overdue(struct judge *judge, const struct supervised *rank,
                        struct abort_limits limits)
{
    if (limits.idle <= 0)
        return;
    if (!judge->worker.pid)
        start_judge(judge, rank);
    else
        send(judge->socket, &limits, sizeof(limits), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void judge_reap(struct judge *judge)
{
    if (!judge->worker.pid)
        return;
    judge->has_warned |= worker_reap(&judge->worker) == EXIT_WARNED;
    if (!judge->worker.pid)
        file_close(&judge->socket);
}
