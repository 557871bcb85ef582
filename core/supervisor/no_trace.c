#include "supervisor/no_trace.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "supervisor/messages.h"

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

void no_trace_explain(const char *program)
{
    struct stat status;
    int fd = open_program(program);
    const char *why =
        "never called MPI_Init or init_process_group, or has MPI linked in statically";
    if (fd >= 0 && is_static(fd))
        why = "is statically linked, so its MPI calls cannot be intercepted";
    else if (fd >= 0 && !fstat(fd, &status) && status.st_mode & S_ISUID &&
             status.st_uid != getuid())
        why = "is set-user-ID, so its MPI calls cannot be intercepted";
    file_close(&fd);
    message_warn("no trace: %s %s", program, why);
}
