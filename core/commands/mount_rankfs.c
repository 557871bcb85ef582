/* mount.rankfs, which mount(8) runs for the types rankfs and fuse.rankfs. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/mountpoint.h"
#include "fs/server.h"

#define EXIT_MOUNT_FAILED 32 /* as mount(8) has it */

static const char usage[] = "Usage: mount.rankfs SOURCE MOUNTPOINT [-sfnv] [-o OPTIONS]\n"
                            "mount -t rankfs runs this program. See rankfs(1).\n";

/* umount(8) runs umount.rankfs only for a mount that this has entered in its table. */
static void register_helper(const char *source, const char *mountpoint)
{
    char *absolute = realpath(source, NULL);
    const char *words[] = {
        "mount",         "--fake", "--internal-only", "-t",       "fuse.rankfs", "-o",
        "helper=rankfs", "--",     absolute,          mountpoint, NULL};
    if (!absolute || mount_tool_run(words))
        log_warning("umount %s may return before the locks are cleaned", mountpoint);
    free(absolute);
}

static int mount_source(const struct options *options, const char *source, const char *mountpoint,
                        bool record)
{
    pid_t child = fork();
    if (child == 0)
        return server_run(options, source, mountpoint, false);
    if (child < 0)
        log_error("cannot start the mount: %s", strerror(errno));
    if (child < 0 || child_exit_status(child))
        return EXIT_MOUNT_FAILED;
    if (record)
        register_helper(source, mountpoint);
    return EXIT_SUCCESS;
}

static int run_command(struct options *options, int argc, char **argv)
{
    static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
    bool fake = false, record = geteuid() == 0;
    for (int flag; (flag = getopt_long(argc, argv, ":sfnvt:o:h", flags, NULL)) != -1;) {
        if (flag == 'o')
            options_add(options, optarg);
        else if (flag == 's')
            options->sloppy = true;
        else if (flag == 'f')
            fake = true;
        else if (flag == 'n')
            record = false;
        else if (flag == 'h')
            return fputs(usage, stdout) == EOF;
        else if (flag != 'v' && flag != 't')
            return options_misused(flag, argv);
    }
    if (argc - optind != 2) {
        log_error("expected SOURCE and MOUNTPOINT; see mount.rankfs --help");
        return EXIT_USAGE;
    }
    int status = options_apply(options);
    return status || fake ? status : mount_source(options, argv[optind], argv[optind + 1], record);
}

int main(int argc, char **argv)
{
    log_color = log_color_default();
    /* mount(8) removes PATH from its helpers' environment. */
    setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", false);
    struct options options = {0};
    int status = run_command(&options, argc, argv);
    options_free(&options);
    return status;
}
