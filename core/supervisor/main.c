/* rankfs-run: reads its options, and starts a program with rankfs's library preloaded. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/channel.h"
#include "store/settings.h"
#include "supervisor/environment.h"
#include "supervisor/messages.h"
#include "supervisor/supervise.h"

enum {
    OPTION_MAX_SIZE = 256,
    OPTION_ABORT_AFTER,
    OPTION_ABORT_BUSY_AFTER,
    OPTION_RECORD,
    OPTION_QUIET,
    OPTION_STAND_IN,
};

static const char usage[] =
    "usage: rankfs-run -d SOURCE [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Traces an unmodified MPI or PyTorch job. It goes before each rank, or before the launcher:\n"
    "\n"
    "  mpirun -np 4 rankfs-run -d traces ./app\n"
    "  rankfs-run -d traces torchrun --nproc-per-node 8 train.py\n"
    "\n"
    "  -d, --dir SOURCE           the folder for traces, which is made if need be\n"
    "  -t, --timeout SECONDS      dump after this long without progress; 0 is never (default 60)\n"
    "      --abort-after SECONDS  end a job that has hung this long; 0 is never (default)\n"
    "      --abort-busy-after SECONDS\n"
    "                             the same even if it computes (default ten times as long)\n"
    "  -l, --level LEVEL          0 no events, 1 calls (default), 2 all arguments and empty polls\n"
    "      --record all|recent    write all events (default), or only those before trouble\n"
    "      --max-size SIZE        keep this much of the newest events; 0 is all (default 1G)\n"
    "      --quiet                say nothing about a program that turns out to be no rank\n"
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
    {"quiet", no_argument, NULL, OPTION_QUIET},
    {STAND_IN_OPTION, required_argument, NULL, OPTION_STAND_IN},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static void take_setting(const char *option, enum setting setting)
{
    if (setting_check(setting, optarg))
        message_exit(STATUS_USAGE, "%s %s: it takes %s", option, optarg, setting_syntax(setting));
    environment_set(setting_variable(setting), optarg);
}

static void take_max_size(void)
{
    if (setting_parse_size(optarg, &(uint64_t){0}))
        message_exit(STATUS_USAGE,
                     "--max-size %s: it takes a size from 64K up, such as 500M, or 0 for no limit",
                     optarg);
    environment_set("RANKFS_MAX_SIZE", optarg);
}

/* `word` is the argument that getopt found the option in. */
static void take_option(int option, const char *word, bool *quiet)
{
    switch (option) {
    case 'd':
        environment_set("RANKFS_DIR", optarg);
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
    case OPTION_QUIET:
        *quiet = true;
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
        message_exit(STATUS_USAGE, "%s requires an argument; see --help", word);
    default:
        message_exit(STATUS_USAGE, "invalid option %s; see --help", word);
    }
}

int main(int argc, char **argv)
{
    bool quiet = false;
    for (int option, word = optind;
         (option = getopt_long(argc, argv, "+:d:t:l:hV", options, NULL)) != -1; word = optind)
        take_option(option, argv[word], &quiet);
    if (optind >= argc)
        message_exit(STATUS_USAGE, "no program to run; see --help");
    environment_anchor_source();
    environment_add_preload();
    environment_set(QUIET_VARIABLE, quiet ? "1" : "");
    supervise_program(argv + optind, environment_add_channel(), quiet);
}
