/* rankfs-run: reads its options, and starts a program with rankfs's library preloaded. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/source.h"
#include "protocol/channel.h"
#include "store/settings.h"
#include "supervisor/attach/attach.h"
#include "supervisor/job_log.h"
#include "supervisor/supervise.h"
#include "symbols/own_code.h"

#define PRELOAD "librankfs-preload.so"

#define STATUS_USAGE 2

#define FAIL(status, ...) (log_write(LOG_LEVEL_WARNING, "rankfs-run: " __VA_ARGS__), exit(status))

enum {
    OPTION_MAX_SIZE = 256,
    OPTION_ABORT_AFTER,
    OPTION_ABORT_BUSY_AFTER,
    OPTION_RECORD,
    OPTION_PRINT_DIAGNOSIS,
    OPTION_OWN,
    OPTION_QUIET,
    OPTION_ATTACH,
    OPTION_STAND_IN,
};

static const char usage[] =
    "usage: rankfs-run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "       rankfs-run --attach PID|all [-d SOURCE] [--own NAME-OR-PATH]...\n"
    "\n"
    "Traces an unmodified MPI or PyTorch job. It goes before each rank, or before the launcher:\n"
    "\n"
    "  mpirun -np 4 rankfs-run ./app\n"
    "  rankfs-run torchrun --nproc-per-node 8 train.py\n"
    "\n"
    "  -d, --dir SOURCE           the folder for traces (default " DEFAULT_SOURCE ")\n"
    "  -t, --timeout SECONDS      dump after this long without progress; 0 is never (default 60)\n"
    "      --abort-after SECONDS  end a job that has hung this long; 0 is never (default)\n"
    "      --abort-busy-after SECONDS\n"
    "                             the same even if it computes (default ten times as long)\n"
    "  -l, --level LEVEL          0 no events, 1 calls (default), 2 all arguments and empty polls\n"
    "      --record all|recent    write all events (default), or only those before trouble\n"
    "      --max-size SIZE        keep this much of the newest events; 0 is all (default 1G)\n"
    "      --print-diagnosis yes|no\n"
    "                             say on standard error what went wrong (default yes)\n"
    "      --own NAME-OR-PATH     count this package, library or folder as your own code\n"
    "      --quiet                say nothing about a program that turns out to be no rank\n"
    "      --attach PID|all       watch a job that is running already, and say where it is\n"
    "  -h, --help\n"
    "  -V, --version\n";

static const struct option options[] = {
    {"dir", required_argument, NULL, 'd'},
    {"timeout", required_argument, NULL, 't'},
    {"abort-after", required_argument, NULL, OPTION_ABORT_AFTER},
    {"abort-busy-after", required_argument, NULL, OPTION_ABORT_BUSY_AFTER},
    {"level", required_argument, NULL, 'l'},
    {"record", required_argument, NULL, OPTION_RECORD},
    {"max-size", required_argument, NULL, OPTION_MAX_SIZE},
    {"print-diagnosis", required_argument, NULL, OPTION_PRINT_DIAGNOSIS},
    {"own", required_argument, NULL, OPTION_OWN},
    {"quiet", no_argument, NULL, OPTION_QUIET},
    {"attach", required_argument, NULL, OPTION_ATTACH},
    {STAND_IN_OPTION, required_argument, NULL, OPTION_STAND_IN},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, true))
        FAIL(EXIT_FAILURE, "cannot set %s: %s", name, strerror(errno));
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

/* Makes RANKFS_DIR absolute, as the program may change its folder before it starts MPI. */
static void anchor_source(void)
{
    char here[PATH_MAX];
    const char *source = source_default_path();
    if (*source != '/' && getcwd(here, sizeof(here)))
        set_joined("RANKFS_DIR", here, '/', source);
    else
        set_variable("RANKFS_DIR", source);
}

/* Moves a descriptor clear of the standard streams, any of which may be closed. */
static int move_past_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved < 0 ? -EMFILE : moved;
}

/* The library is in one place in the build tree, and in another once installed. */
static void find_preload(char path[PATH_MAX])
{
    static const char *const places[] = {"../rank/" PRELOAD, LIBRARIES_FROM_BINDIR "/" PRELOAD};
    char folder[PATH_MAX], guess[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        FAIL(EXIT_FAILURE, "/proc/self/exe: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(guess, sizeof(guess), "%s/%s", folder, places[i]);
        if (realpath(guess, path))
            return;
    }
    FAIL(EXIT_FAILURE, "rankfs is not fully installed: %s: %s", guess, strerror(errno));
}

static void add_preload(void)
{
    char path[PATH_MAX];
    find_preload(path);
    /* LD_PRELOAD has no way to quote these, so the folder is named by this process's descriptor. */
    if (strpbrk(path, " :$")) {
        *strrchr(path, '/') = '\0';
        int folder = move_past_streams(open(path, O_PATH | O_CLOEXEC));
        snprintf(path, sizeof(path), "/proc/%d/fd/%d/" PRELOAD, getpid(), folder);
    }
    set_joined("LD_PRELOAD", path, ':', getenv("LD_PRELOAD"));
    /* Without this, a program built with AddressSanitizer refuses to start after any preload. */
    set_joined("ASAN_OPTIONS", "verify_asan_link_order=0", ':', getenv("ASAN_OPTIONS"));
}

/* Makes the channel on which ranks find this process, and returns its listening socket. */
static int add_channel(void)
{
    /* The ranks are this one's now. A rankfs-run further out need not say that it has none. */
    channel_tell(getenv(CHANNEL_VARIABLE), NOTICE_NO_TRACE);

    struct channel_name name = channel_new_name();
    int listener = move_past_streams(channel_listen(name.text));
    if (listener < 0) {
        log_warning("rankfs-run: no stacks, crash sites or --abort-after: cannot make a socket: %s",
                    strerror(-listener));
        *name.text = '\0';
    }
    set_variable(CHANNEL_VARIABLE, name.text);
    char program[PATH_MAX];
    set_variable(STAND_IN_VARIABLE, realpath("/proc/self/exe", program) ?: "");
    return listener;
}

static void take_setting(const char *option, enum setting setting)
{
    if (setting_check(setting, optarg))
        FAIL(STATUS_USAGE, "%s %s: it takes %s", option, optarg, setting_syntax(setting));
    set_variable(setting_variable(setting), optarg);
}

static void take_max_size(void)
{
    if (setting_parse_size(optarg, &(uint64_t){0}))
        FAIL(STATUS_USAGE,
             "--max-size %s: it takes a size from 64K up, such as 500M, or 0 for no limit", optarg);
    set_variable("RANKFS_MAX_SIZE", optarg);
}

static void take_print_diagnosis(void)
{
    if (strcasecmp(optarg, "yes") && strcasecmp(optarg, "no"))
        FAIL(STATUS_USAGE, "--print-diagnosis %s: it takes yes or no", optarg);
    set_variable(PRINT_DIAGNOSIS_VARIABLE, optarg);
}

/* The kernel names a binary by its real path, and Python a module by the one that it was given. */
static void put_own_path(struct buffer *list, const char *given)
{
    char real[PATH_MAX];
    bool exists = realpath(given, real);
    if (!exists && *given != '/')
        FAIL(STATUS_USAGE, "--own %s: %s", given, strerror(errno));
    if (*given == '/' && (!exists || strcmp(given, real)))
        buffer_printf(list, "%s%s", given, exists ? ":" : "");
    buffer_puts(list, exists ? real : "");
}

static void take_own(void)
{
    static struct buffer list;
    if (!*optarg || strchr(optarg, ':'))
        FAIL(STATUS_USAGE, "--own %s: it takes one name or path, with no colon", optarg);
    buffer_puts(&list, list.size ? ":" : "");
    if (strchr(optarg, '/') || *optarg == '.')
        put_own_path(&list, optarg);
    else
        buffer_puts(&list, optarg);
    if (list.size > OWN_VARIABLE_LIMIT)
        FAIL(STATUS_USAGE, "--own %s: with it, they come to over %d bytes", optarg,
             OWN_VARIABLE_LIMIT);
    set_variable(OWN_VARIABLE, buffer_string(&list));
}

/* What the options say to this process alone. The rest is passed on in variables. */
struct run_options {
    bool quiet;
    bool attaches;
    pid_t target;
};

static void take_attach(struct run_options *chosen)
{
    uint64_t pid = ATTACH_ALL;
    if (strcmp(optarg, "all") && (text_parse_number(optarg, INT32_MAX, &pid) || !pid))
        FAIL(STATUS_USAGE, "--attach %s: it takes the number of one process, or all", optarg);
    if (chosen->attaches)
        FAIL(STATUS_USAGE, "--attach is given twice; give a common ancestor, or all");
    chosen->attaches = true;
    chosen->target = (pid_t)pid;
}

/* `word` is the argument that getopt found the option in. */
static void take_option(int option, const char *word, struct run_options *chosen)
{
    switch (option) {
    case 'd':
        if (!*optarg)
            FAIL(STATUS_USAGE, "-d is given an empty name; leave it out for " DEFAULT_SOURCE);
        set_variable("RANKFS_DIR", optarg);
        break;
    case 't':
        take_setting("-t", SETTING_PROGRESS_TIMEOUT);
        break;
    case OPTION_ABORT_AFTER:
        take_setting("--abort-after", SETTING_ABORT_AFTER);
        break;
    case OPTION_ABORT_BUSY_AFTER:
        take_setting("--abort-busy-after", SETTING_ABORT_BUSY_AFTER);
        break;
    case 'l':
        take_setting("-l", SETTING_TRACE_LEVEL);
        break;
    case OPTION_RECORD:
        take_setting("--record", SETTING_RECORD);
        break;
    case OPTION_MAX_SIZE:
        take_max_size();
        break;
    case OPTION_PRINT_DIAGNOSIS:
        take_print_diagnosis();
        break;
    case OPTION_OWN:
        take_own();
        break;
    case OPTION_QUIET:
        chosen->quiet = true;
        break;
    case OPTION_ATTACH:
        take_attach(chosen);
        break;
    case OPTION_STAND_IN:
        supervise_as_stand_in(optarg);
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("rankfs-run " RANKFS_VERSION);
        exit(EXIT_SUCCESS);
    case ':':
        FAIL(STATUS_USAGE, "%s requires an argument; see --help", word);
    default:
        FAIL(STATUS_USAGE, "invalid option %s; see --help", word);
    }
}

int main(int argc, char **argv)
{
    /* Its lines go into the job's own log, each after this program's name. */
    log_color = LOG_COLOR_BARE;
    log_unkept = true;

    struct run_options chosen = {0};
    const char *for_tracing = NULL; /* an option that means nothing to a job that runs already */
    for (int option, word = optind;
         (option = getopt_long(argc, argv, "+:d:t:l:hV", options, NULL)) != -1; word = optind) {
        take_option(option, argv[word], &chosen);
        if (option != 'd' && option != OPTION_OWN && option != OPTION_ATTACH)
            for_tracing = argv[word];
    }
    if (chosen.attaches && (for_tracing || optind < argc))
        FAIL(STATUS_USAGE, "%s does not go with --attach; see --help", for_tracing ?: argv[optind]);
    if (chosen.attaches)
        return attach_to(chosen.target, source_default_path());
    if (optind >= argc)
        FAIL(STATUS_USAGE, "no program to run; see --help");
    anchor_source();
    add_preload();
    set_variable(QUIET_VARIABLE, chosen.quiet ? "1" : "");
    supervise_program(argv + optind, add_channel(), chosen.quiet);
}
