/*
 * take_stacks SOURCE PID [COUNT]: takes any process's stacks as rankfs-run does, and stores them as
 * those of rank 0 of a new run in the empty folder SOURCE. Prints the seconds that each capture
 * took.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <rankfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "first_slot.h"
#include "store/run_folder.h"
#include "supervisor/capture.h"

static int make_run(const char *source)
{
    glob_t found;
    if (rankfs_open(source, 0, 1) || rankfs_close() || chdir(source) ||
        glob("*/", 0, NULL, &found) || found.gl_pathc != 1)
        errx(EXIT_FAILURE, "cannot make the only run in %s", source);
    int run = open(found.gl_pathv[0], O_RDONLY | O_DIRECTORY);
    globfree(&found);
    return run;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: take_stacks SOURCE PID [COUNT]");
    struct capture_request request = {
        .pid = (pid_t)strtol(argv[2], NULL, 10),
        .run = make_run(argv[1]),
        .cause = STACKS_REQUEST,
    };
    request.slot = first_slot(request.run);
    for (long count = argc > 3 ? strtol(argv[3], NULL, 10) : 1; count > 0; count--) {
        int64_t start = time_now(CLOCK_MONOTONIC);
        pid_t child = fork();
        if (child == 0)
            _exit(capture_stacks(&request) != 0);
        int status;
        if (waitpid(child, &status, 0) < 0 || status)
            errx(EXIT_FAILURE, "the capture failed");
        printf("%.6f\n", (double)(time_now(CLOCK_MONOTONIC) - start) / SECOND);
    }
    return EXIT_SUCCESS;
}
