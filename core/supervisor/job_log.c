#include "supervisor/job_log.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/ioctl.h>

#include "formats/native/native.h"
#include "formats/source.h"
#include "host/host.h"
#include "store/manifest.h"
#include "store/run_folder.h"

#define HEADING "rankfs-run: the diagnosis of this job\n"
#define ENDING_HEADING "rankfs-run: ending the job, as "

/* With the command that shows more, that makes three. */
#define LINES_FOR_SLOW_JOB 2

#define STORED_SIZE_LIMIT (1 << 20)

/* By then the others have published the waits that a crash has left them in. */
#define CRASH_PAUSE (150 * MILLISECOND)
#define SHARED_CRASH_PAUSE (1500 * MILLISECOND)

/* Workers have every signal blocked, and no scheduler sends this one. */
#define CALL_OFF_SIGNAL SIGRTMAX

/* How long a launcher takes to end all ranks, once it has ended one. */
#define DYING_TIME (500 * MILLISECOND)
#define SHARED_DYING_TIME (3 * SECOND)
#define DYING_TIME_PER_RANK (MILLISECOND / 20)

/* Those that wait for the reader look about a thousand times a second, however many they are. */
#define LOOK_INTERVAL (10 * MILLISECOND)
#define LOOK_INTERVAL_PER_RANK MILLISECOND

/* For so long a launcher that is short of the processor is given to read what was printed. */
#define READING_PATIENCE (300 * MILLISECOND)

bool job_log_is_on(void)
{
    return strcasecmp(getenv(PRINT_DIAGNOSIS_VARIABLE) ?: "", "no") != 0;
}

/* Each use opens the file anew, since only that makes NFS look at the server's copy. */
static int read_whole(int folder, enum file_kind kind, struct buffer *text)
{
    int fd = run_file_open(folder, RUN_FILE(kind), O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, STORED_SIZE_LIMIT, text);
    file_close(&fd);
    return error;
}

/* A line of FILE_TOLD: a verdict and where it was found, escaped and parted by tabs. */
struct telling {
    char *verdict;
    char *suspect_site; /* "" if that is not known, or the suspect runs and so has no one line */
    char *wait_site;    /* of a wait for a suspect, or "" */
};

static struct telling parse_telling(char *line)
{
    struct telling telling = {.verdict = strsep(&line, "\t")};
    telling.suspect_site = strsep(&line, "\t") ?: "";
    telling.wait_site = line ?: "";
    return telling;
}

static const char *find_wait_site(struct diagnosis *diagnosis)
{
    struct edge *edges = BUFFER_ITEMS(&diagnosis->edges, struct edge);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->edges, struct edge); i++)
        if (ranks_overlap(&edges[i].to, &diagnosis->suspects))
            return edges[i].site;
    return "";
}

static void put_telling(struct buffer *out, struct diagnosis *diagnosis)
{
    const struct suspect_place *place = BUFFER_ITEMS(&diagnosis->places, struct suspect_place);
    buffer_printf(out, "%s\t", verdict_name(diagnosis->verdict));
    if (diagnosis->places.size && place->state != PLACE_RUNNING)
        text_put_printable(out, place->site);
    buffer_putc(out, '\t');
    text_put_printable(out, find_wait_site(diagnosis));
}

static bool are_same(struct telling one, struct telling other)
{
    if (strcmp(one.verdict, other.verdict))
        return false;
    if (!strcmp(one.verdict, verdict_name(VERDICT_CRASHED)))
        return true; /* later deaths are the first one's aftermath */
    return *one.suspect_site && *other.suspect_site ? !strcmp(one.suspect_site, other.suspect_site)
                                                    : !strcmp(one.wait_site, other.wait_site);
}

static bool has_been_told(int folder, struct diagnosis *diagnosis)
{
    struct buffer told = {0}, own = {0};
    bool found = read_whole(folder, FILE_TOLD, &told) == -EFBIG;
    put_telling(&own, diagnosis);
    buffer_string(&told);
    buffer_string(&own);
    if (!told.failed && !own.failed) {
        struct telling telling = parse_telling(own.data);
        for (char *rest = told.data; rest && !found;)
            found = are_same(parse_telling(strsep(&rest, "\n")), telling);
    }
    buffer_free(&told);
    buffer_free(&own);
    return found;
}

/* Returns false if it had been told before. */
static bool note_as_told(int folder, struct diagnosis *diagnosis)
{
    if (has_been_told(folder, diagnosis))
        return false;
    struct buffer line = {0};
    struct stat status;
    put_telling(&line, diagnosis);
    buffer_putc(&line, '\n');
    int fd = run_file_open(folder, RUN_FILE(FILE_TOLD), O_WRONLY | O_CREAT, &status);
    if (fd >= 0)
        file_write(fd, line.data, line.size, (uint64_t)status.st_size);
    file_close(&fd);
    buffer_free(&line);
    return true;
}

struct folder_link {
    char path[32];
};

static struct folder_link link_to(int folder)
{
    struct folder_link link;
    snprintf(link.path, sizeof(link.path), "/proc/self/fd/%d", folder);
    return link;
}

static void put_command(struct buffer *out, int folder, const char *views)
{
    char path[PATH_MAX];
    struct buffer word = {0};
    text_put_shell_word(&word, realpath(link_to(folder).path, path) ?: "SOURCE");
    buffer_puts(out, "for more, run: rankfs-cat ");
    text_put_printable(out, buffer_string(&word));
    buffer_printf(out, " %s\n", views);
    buffer_free(&word);
}

static void put_failure(struct buffer *out, int folder, struct run *run,
                        struct diagnosis *diagnosis)
{
    diagnosis_add_attempts(run, diagnosis);
    diagnosis_put_text(out, diagnosis);
    put_command(out, folder, "diagnosis stacks");
}

static void put_slowness(struct buffer *out, int folder, struct diagnosis *diagnosis)
{
    diagnosis_put_text(out, diagnosis);
    const char *text = buffer_string(out), *end = text;
    for (int lines = 0; lines < LINES_FOR_SLOW_JOB && strchr(end, '\n'); lines++)
        end = strchr(end, '\n') + 1;
    out->size = (size_t)(end - text);
    put_command(out, folder, "diagnosis hotspots");
}

/* MPICH's launcher drops what is still in the pipe when a rank aborts. */
static void await_reading(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) || !S_ISFIFO(status.st_mode))
        return;
    int unread;
    for (int64_t left = READING_PATIENCE;
         left > 0 && !ioctl(STDERR_FILENO, FIONREAD, &unread) && unread; left -= LOOK_INTERVAL)
        poll(NULL, 0, LOOK_INTERVAL / MILLISECOND);
}

/* In one write, so that no rank's lines come between. Frees `text`. */
static void print(struct buffer *text)
{
    if (text->size && fwrite(text->data, 1, text->size, stderr))
        await_reading();
    buffer_free(text);
}

/* A program that ends in good order with a status of its own choice has said what it has to say. */
static bool speaks_for_itself(const struct diagnosis *diagnosis)
{
    return diagnosis->verdict == VERDICT_FAILED;
}

void job_log_tell_failure(int folder, struct run *run, struct diagnosis *diagnosis)
{
    struct buffer text = {0};
    if (verdict_is_failure(diagnosis->verdict) && !speaks_for_itself(diagnosis) &&
        read_whole(folder, FILE_ENDED, &text) == -ENOENT && note_as_told(folder, diagnosis)) {
        buffer_puts(&text, HEADING);
        put_failure(&text, folder, run, diagnosis);
        print(&text);
    }
    buffer_free(&text);
}

static int claim_end(int folder)
{
    return run_file_open(folder, RUN_FILE(FILE_ENDED), O_WRONLY | O_CREAT | O_EXCL, NULL);
}

/* Its contents tell those that wait that the end has been told. */
static void store_end(int *claim, const char *heading, struct diagnosis *diagnosis)
{
    struct buffer text = {0};
    buffer_puts(&text, heading);
    diagnosis_put_text(&text, diagnosis);
    if (*claim >= 0 && file_write(*claim, text.data, text.size, 0))
        (void)!ftruncate(*claim, 1); /* which even a full disk allows */
    file_close(claim);
    buffer_free(&text);
}

/* Two watchdogs may get so far. A job may also hang after a crash has been told. */
static bool has_ending_been_told(int folder)
{
    struct buffer text = {0};
    read_whole(folder, FILE_ENDED, &text);
    bool told = strncmp(buffer_string(&text), HEADING, strlen(HEADING)) != 0;
    buffer_free(&text);
    return told;
}

void job_log_tell_ending(int folder, struct run *run, const char *why)
{
    int claim = claim_end(folder);
    if (claim == -EEXIST && has_ending_been_told(folder))
        return;
    struct diagnosis diagnosis;
    struct buffer text = {0};
    diagnosis_make(run, &diagnosis);
    buffer_printf(&text, ENDING_HEADING "%s\n", why);
    store_end(&claim, buffer_string(&text), &diagnosis);
    if (job_log_is_on() && note_as_told(folder, &diagnosis))
        put_failure(&text, folder, run, &diagnosis);
    print(&text);
    diagnosis_free(&diagnosis);
}

/* Returns whether all had ended by the `deadline`. How a rank died is known once it is sealed. */
static bool await_ends(struct run *run, int64_t deadline)
{
    struct buffer ranks = {0};
    run_ranks(run, &ranks);
    size_t count = BUFFER_COUNT(&ranks, int), ended = 0;
    while (ended < count) {
        struct observation seen;
        native_observe(run, BUFFER_ITEMS(&ranks, int)[ended], &seen, NULL, NULL);
        if (seen.error || seen.sealed || seen.state == RANK_COMPLETE)
            ended++;
        else if (time_now(CLOCK_MONOTONIC) < deadline)
            poll(NULL, 0, LOOK_INTERVAL / MILLISECOND);
        else
            break;
    }
    buffer_free(&ranks);
    return ended == count;
}

void job_log_call_off(const struct worker *worker)
{
    kill(worker->pid, CALL_OFF_SIGNAL);
}

static bool is_called_off_within(int64_t duration)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, CALL_OFF_SIGNAL);
    return sigtimedwait(&set, NULL, &(struct timespec){duration / SECOND, duration % SECOND}) > 0;
}

enum settling {
    SOME_LIVE,
    ALL_ENDED,
    CALLED_OFF,
};

/* Lets the other ranks show what this one's end has done to them. */
static enum settling let_job_settle(int folder, struct run *run, int size, enum rank_end end)
{
    bool shared = host_filesystem(folder) == FILESYSTEM_SHARED;
    if (end == RANK_END_CRASH)
        return is_called_off_within(shared ? SHARED_CRASH_PAUSE : CRASH_PAUSE) ? CALLED_OFF
                                                                               : SOME_LIVE;
    int64_t patience = (shared ? SHARED_DYING_TIME : DYING_TIME) + size * DYING_TIME_PER_RANK;
    int64_t deadline = time_now(CLOCK_MONOTONIC) + MIN(patience, JOB_LOG_PATIENCE / 2);
    return await_ends(run, deadline) ? ALL_ENDED : SOME_LIVE;
}

/* Returns whether the diagnosis is the job's last, even if some of its ranks still live. */
static bool print_end(int folder, struct run *run, struct diagnosis *diagnosis, enum rank_end end)
{
    struct buffer text = {0};
    bool went_wrong = verdict_is_failure(diagnosis->verdict) || diagnosis->ended_by;
    bool is_slow = diagnosis->verdict == VERDICT_STRAGGLER || diagnosis->verdict == VERDICT_SLOW;
    if (went_wrong && !speaks_for_itself(diagnosis) && note_as_told(folder, diagnosis)) {
        buffer_puts(&text, HEADING);
        put_failure(&text, folder, run, diagnosis);
    } else if (end == RANK_END_LONG_RUN && is_slow) {
        put_slowness(&text, folder, diagnosis);
    }
    print(&text);
    return went_wrong;
}

/* With nothing to tell yet, it gives up its claim, for a rank that ends later. */
static void read_and_tell_end(int folder, int claim, int size, enum rank_end end)
{
    const struct source_options options = {.format = FORMAT_RANKFS};
    struct source *source = NULL;
    struct run *run = NULL;
    struct diagnosis diagnosis = {0};
    bool is_last = false;
    if (!source_open(link_to(folder).path, &options, &source) &&
        !source_find_run(source, NULL, &run)) {
        enum settling settling = let_job_settle(folder, run, size, end);
        is_last = settling != CALLED_OFF && !diagnosis_make(run, &diagnosis) &&
                  (print_end(folder, run, &diagnosis, end) || settling == ALL_ENDED);
    }
    if (is_last)
        store_end(&claim, HEADING, &diagnosis);
    else
        run_file_remove(folder, RUN_FILE(FILE_ENDED));
    file_close(&claim);
    diagnosis_free(&diagnosis);
    run_release(run);
    if (source)
        source_close(source);
}

/* What one rankfs-run has seen of the others' claims. Start it zeroed. */
struct claims_seen {
    struct stamp last;
    int count;
};

/* 1 if the end has been told, 0 while some rankfs-run is about it, or a negative errno. */
static int look_at_end(int folder, struct claims_seen *seen)
{
    struct stat status;
    int fd = run_file_open(folder, RUN_FILE(FILE_ENDED), O_RDONLY, &status);
    if (fd < 0)
        return fd;
    close(fd);
    seen->count += !stamp_matches(&seen->last, &status);
    seen->last = stamp_of(&status);
    return status.st_size > 0;
}

void job_log_tell_end(int folder, enum rank_end end)
{
    struct claims_seen seen = {0};
    struct manifest manifest = {0};
    if (!job_log_is_on() || look_at_end(folder, &seen) > 0)
        return;
    manifest_read(folder, ".", &manifest);
    int size = MAX(manifest.size, 0);
    int64_t interval = LOOK_INTERVAL + size * LOOK_INTERVAL_PER_RANK;
    for (int64_t left = JOB_LOG_PATIENCE; left > 0; left -= interval) {
        int state = look_at_end(folder, &seen);
        /* The second reader began after this rank had ended, so there is no need for a third. */
        if (state > 0 || (state < 0 && seen.count > 1))
            return;
        int claim = state < 0 ? claim_end(folder) : -EEXIST;
        if (claim >= 0)
            read_and_tell_end(folder, claim, size, end);
        if (claim != -EEXIST || is_called_off_within(MIN(interval, left)))
            return;
    }
}
