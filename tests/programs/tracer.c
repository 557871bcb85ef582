/*
 * A librankfs program that tests steer through its standard input. tests/mount/support/tracer.py is
 * its manual.
 *
 * A command is a line of words parted by single spaces, in which %XX stands for a byte and a lone
 * "%" for NULL. Each is answered with a number on a line of its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <rankfs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/common.h"
#include "faults.h"

#define WORD_LIMIT 80
#define SERIES_LIMIT 1024

/* ASan's search for leaks hangs in a child that was forked while another thread allocated. */
#ifdef __SANITIZE_ADDRESS__
#define END_CHILD _exit
#else
#define END_CHILD exit
#endif

/* A series of numbered events. It lies in a file, so that its count outlives a kill. */
struct series {
    _Alignas(128) _Atomic int64_t returned;
    int64_t end;
    int64_t pause; /* nanoseconds between events */
    pthread_t thread;
};

static struct series *all_series;
static int running_series;
static atomic_bool stopping;

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(EXIT_FAILURE);
}

static int64_t number(const char *word)
{
    return word ? (int64_t)strtoull(word, NULL, 10) : 0;
}

static void *record_series(void *context)
{
    struct series *series = context;
    rankfs_type type = rankfs_define("tick", "thread:int n:int");
    struct timespec pause = time_to_timespec(series->pause);
    for (int64_t n = series->returned; n < series->end && !stopping; n++) {
        rankfs_instant(type, (rankfs_value[]){{.i = series - all_series}, {.i = n}});
        atomic_store_explicit(&series->returned, n + 1, memory_order_release);
        if (series->pause)
            nanosleep(&pause, NULL);
    }
    return NULL;
}

static void start_series(int64_t threads, int64_t count, int64_t pause)
{
    for (; running_series < MIN(threads, SERIES_LIMIT); running_series++) {
        struct series *series = &all_series[running_series];
        series->end = series->returned + count;
        series->pause = pause;
        if ((errno = pthread_create(&series->thread, NULL, record_series, series)))
            fail("pthread_create");
    }
}

static void join_series(void)
{
    while (running_series)
        pthread_join(all_series[--running_series].thread, NULL);
}

static int64_t do_events(char **words)
{
    if (number(words[1])) {
        start_series(number(words[1]), number(words[0]), 0);
        join_series();
    } else {
        all_series->end = all_series->returned + number(words[0]);
        all_series->pause = 0;
        record_series(all_series);
    }
    return 0;
}

static int64_t do_flood(char **words)
{
    start_series(number(words[0]), INT64_MAX / 2, number(words[1]));
    return 0;
}

static int64_t do_stop(char **words)
{
    (void)words;
    stopping = true;
    join_series();
    stopping = false;
    return 0;
}

static int64_t do_open(char **words)
{
    return rankfs_open(words[0], (int)number(words[1]), (int)number(words[2]));
}

static int64_t do_sync(char **words)
{
    (void)words;
    return rankfs_sync();
}

static int64_t do_close(char **words)
{
    (void)words;
    return rankfs_close();
}

static int64_t do_define(char **words)
{
    return (int64_t)rankfs_define(words[0], words[1]);
}

/* A value's first letter gives its kind. */
static int64_t record(void (*call)(rankfs_type, const rankfs_value *), char **words)
{
    rankfs_value values[WORD_LIMIT] = {0};
    for (int i = 0; words[i + 1]; i++) {
        const char *word = words[i + 1];
        if (*word == 'i')
            values[i].i = number(word + 1);
        else if (*word == 'f')
            values[i].f = strtod(word + 1, NULL);
        else if (*word == 's')
            values[i].s = word + 1;
    }
    call((rankfs_type)number(words[0]), values);
    return 0;
}

static int64_t do_begin(char **words)
{
    return record(rankfs_begin, words);
}

static int64_t do_instant(char **words)
{
    return record(rankfs_instant, words);
}

static int64_t do_end(char **words)
{
    rankfs_end((rankfs_type)number(words[0]));
    return 0;
}

static int64_t do_request(char **words)
{
    return (int64_t)rankfs_request_start("%s", words[0]);
}

static int64_t do_update(char **words)
{
    rankfs_request_update((rankfs_request)number(words[0]), "%s", words[1]);
    return 0;
}

static int64_t do_done(char **words)
{
    rankfs_request_done((rankfs_request)number(words[0]));
    return 0;
}

static int64_t do_wait_begin(char **words)
{
    rankfs_wait_begin(words[0]);
    return 0;
}

static int64_t do_wait_end(char **words)
{
    (void)words;
    rankfs_wait_end();
    return 0;
}

static int64_t do_debug(char **words)
{
    int evaluations = 0;
    RANKFS_DEBUG("%s", words[evaluations++]);
    return evaluations;
}

static int64_t do_level(char **words)
{
    (void)words;
    return RANKFS_LEVEL();
}

static int64_t do_fork(char **words)
{
    (void)words;
    rankfs_type inherited = rankfs_define("child", NULL);
    pid_t child = fork();
    if (child == 0) {
        rankfs_instant(inherited, NULL);
        rankfs_request_done(rankfs_request_start("the child's"));
        END_CHILD(rankfs_sync());
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail("fork");
    return status;
}

static int64_t do_fork_and_stay(char **words)
{
    (void)words;
    pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    return child;
}

static int64_t do_end_process(char **words)
{
    printf("the last words, in a buffer\n");
    if (!strcmp(words[0], "abort"))
        abort();
    if (!strcmp(words[0], "pthread_exit"))
        pthread_exit(NULL);
    exit((int)number(words[0]));
}

static int64_t do_fault(char **words)
{
    return fault_set(words[0], (int)number(words[1]));
}

static const struct {
    const char *name;
    int64_t (*run)(char **words);
} commands[] = {
    {"open", do_open},
    {"sync", do_sync},
    {"close", do_close},
    {"events", do_events},
    {"flood", do_flood},
    {"stop", do_stop},
    {"define", do_define},
    {"begin", do_begin},
    {"end", do_end},
    {"instant", do_instant},
    {"request", do_request},
    {"update", do_update},
    {"done", do_done},
    {"wait_begin", do_wait_begin},
    {"wait_end", do_wait_end},
    {"debug", do_debug},
    {"level", do_level},
    {"fork", do_fork},
    {"fork_and_stay", do_fork_and_stay},
    {"end_process", do_end_process},
    {"fault", do_fault},
};

static char *decode(char *word)
{
    if (!strcmp(word, "%"))
        return NULL;
    char *out = word;
    for (const char *in = word; *in; in++) {
        if (*in == '%' && in[1] && in[2]) {
            *out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return word;
}

static int64_t obey(char *line)
{
    char *words[WORD_LIMIT + 1] = {0};
    line[strcspn(line, "\n")] = '\0';
    const char *name = strsep(&line, " ");
    for (int i = 0; line && i < WORD_LIMIT; i++)
        words[i] = decode(strsep(&line, " "));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(name, commands[i].name))
            return commands[i].run(words);
    fprintf(stderr, "tracer: no command \"%s\"\n", name);
    exit(EXIT_FAILURE);
}

/* The one optional argument is a descriptor for the file of counts. */
int main(int argc, char **argv)
{
    all_series =
        mmap(NULL, SERIES_LIMIT * sizeof(*all_series), PROT_READ | PROT_WRITE,
             MAP_SHARED | (argc > 1 ? 0 : MAP_ANONYMOUS), argc > 1 ? (int)number(argv[1]) : -1, 0);
    if (all_series == MAP_FAILED)
        fail("mmap");

    static char *line; /* so that it is no leak however the process ends */
    for (size_t size = 0; getline(&line, &size, stdin) > 0; fflush(stdout))
        printf("%" PRId64 "\n", obey(line));
    return EXIT_SUCCESS;
}
