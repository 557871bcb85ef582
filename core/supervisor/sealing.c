#include "supervisor/sealing.h"

#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "supervisor/child.h"

#define NOTICES_LIMIT (64 << 20)
#define SEAL_PATIENCE_SECONDS 15

/* Opens what execvp runs. */
static int open_program(const char *program)
{
    if (strchr(program, '/'))
        return open(program, O_RDONLY | O_CLOEXEC);
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin", *end;; folder = end + 1) {
        char path[PATH_MAX];
        end = strchrnul(folder, ':');
        snprintf(path, sizeof(path), "%.*s%s%s", (int)(end - folder), folder,
                 end > folder ? "/" : "", program);
        if (!access(path, X_OK))
            return open(path, O_RDONLY | O_CLOEXEC);
        if (!*end)
            return -1;
    }
}

static bool is_static(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (file_read(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_phentsize != sizeof(segment))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (file_read(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) !=
                sizeof(segment) ||
            segment.p_type == PT_INTERP)
            return false;
    return true;
}

static void explain(const char *program)
{
    struct stat status;
    int fd = open_program(program);
    const char *why = "never called MPI_Init, or has MPI linked in statically";
    if (fd >= 0 && is_static(fd))
        why = "is statically linked, so its MPI calls cannot be intercepted";
    else if (fd >= 0 && !fstat(fd, &status) && status.st_mode & S_ISUID &&
             status.st_uid != getuid())
        why = "is set-user-ID, so its MPI calls cannot be intercepted";
    file_close(&fd);
    warnx("no trace: %s %s", program, why);
}

static void seal(const char *notice, const struct death *death)
{
    char *path;
    long rank = strtol(notice, &path, 10);
    if (rank < 0 || rank >= RANK_LIMIT || *path++ != ' ')
        return;
    int run = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = run < 0 ? -errno : seal_rank(run, (int)rank, death);
    /* After a failure that the library has warned of, or a deleted trace, there is nothing to say.
     */
    if (result < 0 && death->signal && result != -ENOENT)
        warnx("cannot seal rank %ld in %s: %s; try rankfs --seal on this host", rank, path,
              strerror(-result));
    file_close(&run);
}

void sealing_give_up(const struct death *death)
{
    warnx("the trace is not sealed, as its filesystem does not answer; try rankfs --seal later");
    child_imitate(death);
}

static void *end_in_any_case(void *death)
{
    sleep(SEAL_PATIENCE_SECONDS);
    sealing_give_up(death);
}

void sealing_finish(int notices, const char *program, const struct death *death)
{
    pthread_t timer;
    if (!pthread_create(&timer, NULL, end_in_any_case, (void *)death))
        pthread_detach(timer);

    struct buffer list = {0};
    file_read_rest(notices, 0, NOTICES_LIMIT, &list);
    const char *text = buffer_string(&list);
    if (!list.size)
        explain(program);
    for (size_t at = 0; at < list.size && !list.failed; at += strlen(text + at) + 1)
        seal(text + at, death);
    buffer_free(&list);
}
