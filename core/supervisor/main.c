/* rankfs-run: reads its options, and starts a program with the interposer preloaded. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/settings.h"
#include "supervisor/child.h"
#include "supervisor/sealing.h"

#define PRELOAD "librankfs-preload.so"

enum status {
    STATUS_USAGE = 2,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

enum {
    OPTION_MAX_SIZE = 256
};

static const char usage[] =
    "usage: rankfs-run -d SOURCE [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Traces one rank of an unmodified MPI program: mpirun -np 4 rankfs-run -d traces ./app\n"
    "\n"
    "  -d, --dir SOURCE       the folder for traces, which is made if need be\n"
    "  -t, --timeout SECONDS  dump after this long without progress; 0 is never (default 60)\n"
    "  -l, --level LEVEL      0 only dumps, 1 calls (default), 2 all arguments and empty polls\n"
    "      --max-size SIZE    keep this much of the newest events; 0 is all (default 1G)\n"
    "  -h, --help\n"
    "  -V, --version\n";

static const struct option options[] = {
    {"dir", required_argument, NULL, 'd'},
    {"timeout", required_argument, NULL, 't'},
    {"level", required_argument, NULL, 'l'},
    {"max-size", required_argument, NULL, OPTION_MAX_SIZE},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, true))
        err(EXIT_FAILURE, "cannot set %s", name);
}

/* Sets a variable to `first`, followed by `rest` if that is not NULL or empty. */
static void set_joined(const char *name, const char *first, char separator, const char *rest)
{
    struct buffer value = {0};
    buffer_puts(&value, first);
    if (rest && *rest)
        buffer_printf(&value, "%c%s", separator, rest);
    set_variable(name, buffer_string(&value));
    buffer_free(&value);
}

static void take_option(int option)
{
    switch (option) {
    case 'd':
        set_variable("RANKFS_DIR", optarg);
        break;
    case 't':
        if (setting_check(SETTING_PROGRESS_TIMEOUT, optarg))
            errx(STATUS_USAGE, "-t %s: it takes %s", optarg,
                 setting_syntax(SETTING_PROGRESS_TIMEOUT));
        set_variable("RANKFS_PROGRESS_TIMEOUT", optarg);
        break;
    case 'l':
        if (setting_check(SETTING_TRACE_LEVEL, optarg))
            errx(STATUS_USAGE, "-l %s: it takes %s", optarg, setting_syntax(SETTING_TRACE_LEVEL));
        set_variable("RANKFS_TRACE_LEVEL", optarg);
        break;
    case OPTION_MAX_SIZE:
        if (setting_parse_size(optarg, &(uint64_t){0}))
            errx(STATUS_USAGE,
                 "--max-size %s: it takes a size from 64K up, such as 500M, or 0 for no limit",
                 optarg);
        set_variable("RANKFS_MAX_SIZE", optarg);
        break;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("rankfs-run " RANKFS_VERSION);
        exit(EXIT_SUCCESS);
    default: /* getopt has said what is wrong */
        exit(STATUS_USAGE);
    }
}

/* The program may change its folder before it starts MPI. */
static void anchor_source(void)
{
    char here[PATH_MAX];
    const char *source = getenv("RANKFS_DIR");
    if (!source || !*source)
        errx(STATUS_USAGE, "no folder for the trace: give one with -d, or see --help");
    if (*source != '/' && getcwd(here, sizeof(here)))
        set_joined("RANKFS_DIR", here, '/', source);
}

/* A path by which the program can open what this process has open. */
static void name_descriptor(char path[PATH_MAX], int fd, const char *rest)
{
    snprintf(path, PATH_MAX, "/proc/%d/fd/%d%s", getpid(), fd, rest);
}

/* The library is in one place in the build tree, and in another once installed. */
static void preload(void)
{
    static const char *const places[] = {"../rank/" PRELOAD, LIBRARIES_FROM_BINDIR "/" PRELOAD};
    char folder[PATH_MAX], guess[2 * PATH_MAX], path[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        err(EXIT_FAILURE, "/proc/self/exe");
    *strrchr(folder, '/') = '\0';
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++) {
        snprintf(guess, sizeof(guess), "%s/%s", folder, places[i]);
        found = realpath(guess, path);
    }
    if (!found)
        err(EXIT_FAILURE, "rankfs is not fully installed: %s", guess);

    /* LD_PRELOAD has no way to quote these. */
    if (strpbrk(path, " :$")) {
        *strrchr(path, '/') = '\0';
        name_descriptor(path, open(path, O_PATH | O_CLOEXEC), "/" PRELOAD);
    }
    set_joined("LD_PRELOAD", path, ':', getenv("LD_PRELOAD"));
    /* Without this, a program built with AddressSanitizer refuses to start after any preload. */
    set_joined("ASAN_OPTIONS", "verify_asan_link_order=0", ':', getenv("ASAN_OPTIONS"));
}

static int open_notices(void)
{
    char path[PATH_MAX];
    int fd = memfd_create("rankfs-notices", MFD_CLOEXEC);
    /* Clear of the standard streams, any of which may be closed. */
    int notices = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (notices < 0)
        err(EXIT_FAILURE, "memfd_create");
    close(fd);
    name_descriptor(path, notices, "");
    set_variable(SEAL_NOTIFY_VARIABLE, path);
    return notices;
}

int main(int argc, char **argv)
{
    argv[0] = program_invocation_short_name; /* for getopt's messages */
    for (int option; (option = getopt_long(argc, argv, "+d:t:l:hV", options, NULL)) != -1;)
        take_option(option);
    char *const *command = argv + optind;
    if (!*command)
        errx(STATUS_USAGE, "no program to run; see --help");
    anchor_source();
    preload();
    int notices = open_notices();

    struct death death;
    int result = child_run(command, &death);
    if (result < 0)
        errx(result == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s",
             *command, strerror(-result));
    if (result == CHILD_HELD_UP)
        sealing_give_up(&death);
    sealing_finish(notices, *command, &death);
    child_imitate(&death);
}
