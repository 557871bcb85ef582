/* rankfs mounts a source, or does a node's housekeeping with no mount. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/prune.h"
#include "host/seal.h"
#include "setup/options.h"

#ifdef HAVE_FUSE
#include "fs/server.h"
#endif

static const char usage[] =
    "Usage: rankfs [SOURCE] MOUNTPOINT [-f] [-o OPTIONS]\n"
    "       rankfs --clean-locks [--release PID] [-o config=FILE]\n"
    "       rankfs --seal [SOURCE]\n"
    "       rankfs --prune SOURCE [--keep N] [--older-than AGE] [-n]\n"
    "Show each rank of the traces in SOURCE as a live file in MOUNTPOINT.\n"
    "A mount's SOURCE is by default $RANKFS_DIR, or else " DEFAULT_SOURCE ".\n"
    "\n"
    "  -f, --foreground  stay in the foreground, and log to standard error\n"
    "  -o OPTIONS        run=NAME, exports, format=FORMAT, pattern=PATTERN,\n"
    "                    config=FILE, log_level=LEVEL, log_color=0..3, nolocks,\n"
    "                    ro, allow_other, allow_root, auto_unmount\n"
    "  --clean-locks     remove the locks that dead profilers left\n"
    "  --release PID     also remove a lock that the live process PID holds\n"
    "  --seal            save the last events of ranks that were killed on this host\n"
    "  --prune           remove your finished runs, and print their names\n"
    "  --keep N          but not the newest N\n"
    "  --older-than AGE  and only those older than AGE, such as 12h or 30d\n"
    "  -n, --dry-run     only print what --prune would remove\n"
    "  -h, --help        print this help\n"
    "  -V, --version     print the version\n"
    "\n"
    "Unmount with umount MOUNTPOINT or fusermount3 -u MOUNTPOINT.\n";

enum {
    FLAG_CLEAN_LOCKS = 256,
    FLAG_RELEASE,
    FLAG_SEAL,
    FLAG_PRUNE,
    FLAG_KEEP,
    FLAG_OLDER_THAN,
};

struct command {
    struct options options;
    bool foreground;
    bool clean_locks;
    bool seal;
    bool prune;
    bool has_limit; /* --keep or --older-than was given */
    uint64_t release;
    struct prune_limits limits;
};

/* With no source, seals this user's ranks whose spools are in the host's spool folder. */
static int seal(const char *source)
{
    const char *path = source ?: spool_folder(getenv(SPOOL_VARIABLE));
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int sealed = folder < 0 ? -errno : (source ? seal_source : seal_orphans)(folder);
    file_close(&folder);
    if (sealed < 0)
        log_error("cannot seal %s: %s", path, strerror(-sealed));
    else if (sealed)
        log_info("%s: sealed %d rank%s", path, sealed, sealed == 1 ? "" : "s");
    return sealed < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int refuse_any_name(const char *name, void *unused)
{
    (void)name, (void)unused;
    return -ENOTEMPTY;
}

/* A SOURCE whose MOUNTPOINT was forgotten is not empty, and must not be mounted over. */
static bool is_empty_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_empty = folder >= 0 && !file_list(folder, refuse_any_name, NULL);
    file_close(&folder);
    return is_empty;
}

/* Returns NULL, or what is wrong. */
static const char *check_usage(const struct command *command, int operands, const char *first)
{
    if (command->clean_locks && command->seal)
        return "give --clean-locks or --seal, not both";
    if (command->prune && (command->clean_locks || command->seal))
        return "give --prune by itself, not with --clean-locks or --seal";
    if (!command->prune && (command->has_limit || command->limits.dry_run))
        return "--keep, --older-than and -n go with --prune";
    if (command->prune && !command->has_limit)
        return "--prune needs --keep N or --older-than AGE";
    if (command->release && !command->clean_locks)
        return "--release goes with --clean-locks";
    if (command->clean_locks)
        return operands ? "--clean-locks takes no SOURCE" : NULL;
    if (command->seal)
        return operands <= 1 ? NULL : "--seal takes at most one SOURCE";
    if (command->prune)
        return operands == 1 ? NULL : "--prune takes one SOURCE";
    return operands == 2 || (operands == 1 && is_empty_folder(first))
               ? NULL
               : "expected SOURCE and MOUNTPOINT, or only an empty MOUNTPOINT";
}

static int carry_out(struct command *command, char **operands)
{
    struct options *options = &command->options;
    int status = options_apply(options);
    if (status)
        return status;
    if (command->seal)
        return seal(operands[0]);
    if (command->prune)
        return prune_source(operands[0], &command->limits);
    if (command->clean_locks) {
        pid_t release = (pid_t)command->release;
        bool clean = options->no_locks || locks_clean(&options->config.locks, release);
        return clean ? EXIT_SUCCESS : EXIT_FAILURE;
    }
#ifdef HAVE_FUSE
    const char *source = operands[1] ? *operands++ : source_default_path();
    return server_run(options, source, *operands, command->foreground);
#else
    log_error("cannot mount: this rankfs was built without libfuse 3; rankfs-cat reads the same "
              "files without it");
    return EXIT_FAILURE;
#endif
}

static int run_command(struct command *command, int argc, char **argv)
{
    static const struct option flags[] = {
        {"foreground", no_argument, NULL, 'f'},
        {"clean-locks", no_argument, NULL, FLAG_CLEAN_LOCKS},
        {"release", required_argument, NULL, FLAG_RELEASE},
        {"seal", no_argument, NULL, FLAG_SEAL},
        {"prune", no_argument, NULL, FLAG_PRUNE},
        {"keep", required_argument, NULL, FLAG_KEEP},
        {"older-than", required_argument, NULL, FLAG_OLDER_THAN},
        {"dry-run", no_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, ":fno:hV", flags, NULL)) != -1;) {
        switch (flag) {
        case 'f':
            command->foreground = true;
            break;
        case 'o':
            options_add(&command->options, optarg);
            break;
        case FLAG_CLEAN_LOCKS:
            command->clean_locks = true;
            break;
        case FLAG_SEAL:
            command->seal = true;
            break;
        case FLAG_RELEASE:
            if (!text_parse_number(optarg, INT_MAX, &command->release) && command->release)
                break;
            log_error("bad --release '%s'; use a pid", optarg);
            return EXIT_USAGE;
        case FLAG_PRUNE:
            command->prune = true;
            break;
        case FLAG_KEEP:
            command->has_limit = true;
            if (!text_parse_number(optarg, INT_MAX, &command->limits.keep))
                break;
            log_error("bad --keep '%s'; use a number of runs", optarg);
            return EXIT_USAGE;
        case FLAG_OLDER_THAN:
            command->has_limit = true;
            if (!prune_parse_age(optarg, &command->limits.older_than))
                break;
            log_error("bad --older-than '%s'; use a whole number and s, m, h, d or w, as in 30d",
                      optarg);
            return EXIT_USAGE;
        case 'n':
            command->limits.dry_run = true;
            break;
        case 'h':
        case 'V':
            return fputs(flag == 'h' ? usage : "rankfs " RANKFS_VERSION "\n", stdout) == EOF;
        default:
            return options_misused(flag, argv);
        }
    }
    const char *misuse = check_usage(command, argc - optind, argv[optind]);
    if (misuse)
        log_error("%s; see rankfs --help", misuse);
    return misuse ? EXIT_USAGE : carry_out(command, argv + optind);
}

int main(int argc, char **argv)
{
    log_color = log_color_default();
    struct command command = {0};
    int status = run_command(&command, argc, argv);
    options_free(&command.options);
    return status;
}
