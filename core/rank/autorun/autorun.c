/*
 * Puts rankfs-run before a program whose command line cannot be changed.
 *
 * A scheduler's task prolog can only set variables. It puts this library first in LD_PRELOAD, and
 * the path of rankfs-run in RANKFS_AUTORUN. Before any of the program's code runs, the library
 * takes both out again and replaces the process with "rankfs-run --quiet -- PROGRAM ARGUMENT...".
 *
 * It runs even before libc's constructor, so it uses neither getenv nor malloc. Whenever it is in
 * doubt, the program goes on untraced.
 */
#include <alloca.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"

#define OWN_NAME "/librankfs-autorun.so"

/* `prefix` is "NAME=". Gives the end of the list if the variable is not set. */
static char **find_entry(char **environment, const char *prefix)
{
    while (*environment && strncmp(*environment, prefix, strlen(prefix)))
        environment++;
    return environment;
}

/* The entry becomes that of a variable with an empty value, and its value is returned. */
static const char *take_supervisor(char **environment)
{
    static char emptied[] = "RANKFS_AUTORUN=";
    char **entry = find_entry(environment, emptied);
    if (!*entry)
        return "";
    const char *path = *entry + strlen(emptied);
    *entry = emptied;
    return path;
}

static void leave_preload(char **environment)
{
    static const char prefix[] = "LD_PRELOAD=";
    char *entry = *find_entry(environment, prefix);
    if (!entry)
        return;
    char *first = entry + strlen(prefix), *end = strchrnul(first, ':');
    if (memmem(first, (size_t)(end - first), OWN_NAME, strlen(OWN_NAME))) {
        const char *rest = *end ? end + 1 : end;
        memmove(first, rest, strlen(rest) + 1);
    }
}

/* A parent can give a process any first argument, and then that would start something else. */
static bool names_this_program(const char *path)
{
    struct stat named, running;
    return strchr(path, '/') && !stat(path, &named) && !stat("/proc/self/exe", &running) &&
           named.st_dev == running.st_dev && named.st_ino == running.st_ino;
}

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void start_again(int count, char **words, char **environment)
{
    int saved_errno = errno;
    const char *before[] = {take_supervisor(environment), "--quiet", "--"};
    leave_preload(environment);
    if (*before[0] && count > 0 && names_this_program(words[0])) {
        size_t size = ((size_t)count + 1) * sizeof(*words);
        char **command = alloca(sizeof(before) + size);
        memcpy(mempcpy(command, before, sizeof(before)), words, size);
        execve(command[0], command, environment);
    }
    errno = saved_errno;
}
