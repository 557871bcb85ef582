/*
 * umount.rankfs, which umount(8) runs.
 *
 * The kernel does not wait for a FUSE server to clean up. So this has the mount clean its locks
 * first, and then unmounts it.
 */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "fs/mountpoint.h"

/* A mount that is stopped must not keep itself from being unmounted. */
#define PATIENCE_SECONDS 5

static const char usage[] = "Usage: umount.rankfs MOUNTPOINT [-flnrv]\n"
                            "umount runs this program. See rankfs(1).\n";

static void clean_locks(const char *mountpoint)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        int root = open(mountpoint, O_RDONLY | O_DIRECTORY);
        _exit(root < 0 || ioctl(root, MOUNT_CLEAN_LOCKS));
    }
    if (child < 0 || child_exit_status(child))
        log_warning("the mount on %s did not clean its locks; run rankfs --clean-locks",
                    mountpoint);
}

int main(int argc, char **argv)
{
    log_color = log_color_default();
    /* umount(8) removes PATH from its helpers' environment. */
    setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", false);

    char passed_on[16] = "-ic"; /* no helper, and no look at a mountpoint that may not answer */
    for (int flag; (flag = getopt(argc, argv, ":flnrvt:")) != -1;) {
        if (flag == '?' || flag == ':')
            optind = argc;
        else if (flag != 't' && !strchr(passed_on, flag))
            passed_on[strlen(passed_on)] = (char)flag;
    }
    if (argc - optind != 1) {
        fputs(usage, stderr);
        return 2;
    }
    clean_locks(argv[optind]);
    return mount_tool_run((const char *[]){"umount", passed_on, "--", argv[optind], NULL});
}
