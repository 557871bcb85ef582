#include "server.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mountpoint.h"
#include "operations.h"

#define FUSE_DEVICE "/dev/fuse"

/*
 * A request has a thread until it is answered, and with none free not even the news that a reader
 * was killed arrives. Threads start as they are needed, and those beyond the idle limit end again.
 */
#define THREAD_LIMIT 4096
#define IDLE_THREAD_LIMIT 64

/* An older libfuse writes its messages to standard error itself. */
#if LIBFUSE_MINOR >= 7
__attribute__((format(printf, 2, 0))) static void
log_for_libfuse(enum fuse_log_level level, const char *format, va_list values)
{
    char line[PATH_MAX];
    vsnprintf(line, sizeof(line), format, values);
    line[strcspn(line, "\n")] = '\0';
    LOG_AT(level <= FUSE_LOG_ERR ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "%s", line);
}
#endif

static bool may_mount(const struct options *options)
{
    if (options->allow_other && geteuid()) {
        log_error("allow_other needs root, which alone can tell what other users may read");
        return false;
    }
    int device = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0)
        log_error("cannot open " FUSE_DEVICE ": %s; rankfs-cat reads traces without FUSE",
                  strerror(errno));
    else
        close(device);
    return device >= 0;
}

/*
 * Any thread may be the one to make a large job's status or diagnosis. Left to itself, malloc would
 * keep each one's peak apart, for good.
 */
static void share_freed_memory(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 2 * PREFERRED_READ);
    mallopt(M_TRIM_THRESHOLD, 8 * PREFERRED_READ);
}

static struct fuse_session *session_create(struct filesystem *filesystem, const char *source)
{
    /*
     * With default_permissions the kernel asks for a file's size before it opens it. Without, a
     * sendfile that no stat came before would find the file empty.
     */
    char *list = NULL;
    struct buffer name = {0};
    struct fuse_session *session = NULL;
    const struct buffer *given = &filesystem->options->for_fuse;
    buffer_printf(&name, "fsname=%s", source);
    if (!name.failed && !given->failed && !fuse_opt_add_opt_escaped(&list, buffer_string(&name))) {
        struct buffer all = {0};
        buffer_printf(&all, "-o%s,subtype=rankfs,default_permissions", list);
        buffer_append(&all, given->data, given->size);
        char *words[] = {"rankfs", (char *)buffer_string(&all), NULL};
        struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
        session = fuse_session_new(&arguments, &operations, sizeof(operations), filesystem);
        fuse_opt_free_args(&arguments);
        buffer_free(&all);
    }
    buffer_free(&name);
    free(list);
    return session;
}

static bool answer_requests(struct fuse_session *session)
{
#if LIBFUSE_MINOR >= 12
    struct fuse_loop_config *loop = fuse_loop_cfg_create();
    if (!loop)
        return false;
    fuse_loop_cfg_set_max_threads(loop, THREAD_LIMIT);
    fuse_loop_cfg_set_idle_threads(loop, IDLE_THREAD_LIMIT);
    int ended_by = fuse_session_loop_mt(session, loop); /* a signal's number, 0 or an error */
    fuse_loop_cfg_destroy(loop);
#else
    /* An older libfuse sets no limit on the threads that are at work. */
    struct fuse_loop_config loop = {.max_idle_threads = IDLE_THREAD_LIMIT};
    int ended_by = fuse_session_loop_mt(session, &loop);
#endif
    if (ended_by < 0)
        log_error("the mount failed: %s", strerror(-ended_by));
    return ended_by >= 0;
}

static bool serve(struct filesystem *filesystem, const char *source, const char *mountpoint,
                  bool foreground)
{
    struct fuse_session *session = session_create(filesystem, source);
    if (!session)
        return false;
    bool served = false;
    filesystem->session = session;
    filesystem_clean_locks(filesystem);
    if (!fuse_set_signal_handlers(session) && !fuse_session_mount(session, mountpoint)) {
        if (!fuse_daemonize(foreground)) {
            log_info("mounted %s on %s", source, mountpoint);
            served = answer_requests(session);
        }
        /* In this order, whoever sees a signal end the mount finds the locks gone. */
        filesystem_clean_locks(filesystem);
        fuse_session_unmount(session);
        log_info("unmounted %s", mountpoint);
    }
    fuse_remove_signal_handlers(session);
    fuse_session_destroy(session);
    return served;
}

int server_run(const struct options *options, const char *path, const char *mountpoint,
               bool foreground)
{
    struct source *source;
    struct tree *tree;
    if (options_open_tree(options, path, &source, &tree))
        return EXIT_FAILURE;
#if LIBFUSE_MINOR >= 7
    fuse_set_log_func(log_for_libfuse);
#endif
    share_freed_memory();

    const struct source_place *place = source_place(source);
    struct buffer name = {0};
    buffer_puts(&name, place->path);
    if (place->file)
        buffer_printf(&name, "/%s", place->file);

    bool served = false;
    char *folder = mountpoint_prepare(mountpoint, buffer_string(&name));
    if (folder && may_mount(options)) {
        if (!tree_has_chosen_run(tree))
            log_warning("%s has no run '%s' yet", path, options->tree.run);
        struct filesystem filesystem;
        filesystem_init(&filesystem, tree, options);
        served = serve(&filesystem, buffer_string(&name), folder, foreground);
        filesystem_free(&filesystem);
    }
    free(folder);
    buffer_free(&name);
    tree_destroy(tree);
    source_close(source);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
