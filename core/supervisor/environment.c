#include "supervisor/environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "protocol/channel.h"
#include "supervisor/messages.h"

#define PRELOAD "librankfs-preload.so"

void environment_set(const char *name, const char *value)
{
    if (setenv(name, value, true))
        message_exit(EXIT_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

/* Sets a variable to `first`, followed by `rest` if that is not NULL or empty. */
static void set_joined(const char *name, const char *first, char separator, const char *rest)
{
    struct buffer value = {0};
    buffer_puts(&value, first);
    if (rest && *rest)
        buffer_printf(&value, "%c%s", separator, rest);
    environment_set(name, buffer_string(&value));
    buffer_free(&value);
}

void environment_anchor_source(void)
{
    char here[PATH_MAX];
    const char *source = getenv("RANKFS_DIR");
    if (!source || !*source)
        message_exit(STATUS_USAGE, "no folder for the trace: give one with -d, or see --help");
    if (*source != '/' && getcwd(here, sizeof(here)))
        set_joined("RANKFS_DIR", here, '/', source);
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
        message_exit(EXIT_FAILURE, "/proc/self/exe: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(guess, sizeof(guess), "%s/%s", folder, places[i]);
        if (realpath(guess, path))
            return;
    }
    message_exit(EXIT_FAILURE, "rankfs is not fully installed: %s: %s", guess, strerror(errno));
}

void environment_add_preload(void)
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

int environment_add_channel(void)
{
    /* The ranks are this one's now. A rankfs-run further out need not say that it has none. */
    channel_tell(getenv(CHANNEL_VARIABLE), NOTICE_NO_TRACE);

    struct channel_name name = channel_new_name();
    int listener = move_past_streams(channel_listen(name.text));
    if (listener < 0) {
        message_warn("no stacks, crash sites or --abort-after: cannot make a socket: %s",
                     strerror(-listener));
        *name.text = '\0';
    }
    environment_set(CHANNEL_VARIABLE, name.text);
    char program[PATH_MAX];
    environment_set(STAND_IN_VARIABLE, realpath("/proc/self/exe", program) ?: "");
    return listener;
}
