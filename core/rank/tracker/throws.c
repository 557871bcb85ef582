#include "rank/tracker/throws.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "rank/guest/cxx_exception.h"
#include "rank/guest/rebind.h"
#include "rank/tracker/state.h"
#include "store/crash.h"

#define NESTED_LIMIT 8

/* Without optimization, a throw in std::vector::at is two frames of the program's from its line. */
#define PROGRAM_FRAMES 6

/* Time enough to print a message and return from main. */
#define MOMENT (100 * MILLISECOND)

struct thrown {
    struct cxx_exception *exception;
    struct site *site;
};

struct throws {
    int tid; /* another thread may have taken over the struct thread */
    struct site_callers callers;
    struct thrown current[NESTED_LIMIT]; /* oldest first */
    size_t count;

    /* The last whose handler has ended. The object is gone, so its texts are copies. */
    struct {
        struct site *site;
        int64_t time;         /* on the coarse monotonic clock; 0 if there is none */
        uint64_t calls_ended; /* the thread's, then */
        char type[128], what[256];
    } handled;

    /* The last type that was demangled. */
    char mangled[128];
    struct cxx_name name;
};

enum hook {
    HOOK_THROW,
    HOOK_RETHROW,
    HOOK_RETHROWN_END,
    HOOK_COUNT
};

static struct rebinding hooks[HOOK_COUNT];
static struct cxx_library library;
static _Unwind_Exception_Cleanup_Fn _Atomic libstdcxx_cleanup;

static struct throws *own_throws(void)
{
    struct thread *thread = own_thread;
    if (thread && !thread->throws && (thread->throws = calloc(1, sizeof(struct throws)))) {
        map_init(&thread->throws->callers.sites);
        thread->throws->callers.more_program_frames = PROGRAM_FRAMES - 1;
    }
    struct throws *throws = thread ? thread->throws : NULL;
    if (throws && throws->tid != thread->tid) {
        throws->tid = thread->tid;
        throws->callers.stack_high = 0;
    }
    return throws;
}

static bool note_throw(struct cxx_exception *exception, const void *address, const void *frame)
{
    int saved_errno = errno;
    struct throws *throws = own_throws();
    bool has_room = throws && throws->count < NESTED_LIMIT;
    if (has_room) {
        throws->current[throws->count++] =
            (struct thrown){exception, callers_find(&throws->callers, address, frame)};
        own_thread->may_have_exception = true;
    }
    errno = saved_errno;
    return has_room;
}

static void copy_text(char *copy, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memcpy(copy, text, length);
    copy[length] = '\0';
}

static void note_handled(struct cxx_exception *exception, void *object)
{
    struct throws *throws = own_thread ? own_thread->throws : NULL;
    for (size_t i = throws ? throws->count : 0; i--;) {
        if (throws->current[i].exception != exception)
            continue;
        throws->handled.site = throws->current[i].site;
        throws->handled.time = object ? time_now(CLOCK_MONOTONIC_COARSE) : 0;
        throws->handled.calls_ended = own_thread->calls_ended;
        if (object) {
            copy_text(throws->handled.type, sizeof(throws->handled.type),
                      cxx_exception_type(object));
            copy_text(throws->handled.what, sizeof(throws->handled.what),
                      cxx_exception_what(&library, object, true));
        }
        memmove(&throws->current[i], &throws->current[i + 1],
                (--throws->count - i) * sizeof(struct thrown));
    }
}

/* The unwinder calls this as the last handler ends, even if a std::exception_ptr has the object. */
static void on_cleanup(_Unwind_Reason_Code reason, struct _Unwind_Exception *unwind)
{
    struct cxx_exception *exception = CONTAINER_OF(unwind, struct cxx_exception, unwind);
    note_handled(exception, exception + 1);
    libstdcxx_cleanup(reason, unwind);
}

static void *on_throw(void *object, void *type, void (*destroy)(void *))
{
    __typeof__(on_throw) *original = hooks[HOOK_THROW].original;
    void *result = original(object, type, destroy);
    struct cxx_exception *exception = (struct cxx_exception *)object - 1;
    if (note_throw(exception, __builtin_return_address(0), __builtin_frame_address(0))) {
        atomic_store_explicit(&libstdcxx_cleanup, exception->unwind.exception_cleanup,
                              memory_order_relaxed);
        exception->unwind.exception_cleanup = on_cleanup;
    }
    return result;
}

static struct cxx_exception *on_rethrow(void)
{
    __typeof__(on_rethrow) *original = hooks[HOOK_RETHROW].original;
    struct cxx_exception *exception = original();
    note_throw(exception, __builtin_return_address(0), __builtin_frame_address(0));
    return exception;
}

/* Another thread may be destroying the object by now. */
static void on_rethrown_end(struct cxx_exception *exception)
{
    __typeof__(on_rethrown_end) *original = hooks[HOOK_RETHROWN_END].original;
    note_handled(exception, NULL);
    original(exception);
}

void throws_watch(void)
{
    static const struct rebinding wanted[HOOK_COUNT] = {
        [HOOK_THROW] = {"__cxa_init_primary_exception", on_throw, .wanted = true},
        [HOOK_RETHROW] = {"__cxa_allocate_dependent_exception", on_rethrow, .wanted = true},
        [HOOK_RETHROWN_END] = {"__cxa_free_dependent_exception", on_rethrown_end, .wanted = true},
    };
    void *handle = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    struct rebind_scope scope = {.address = handle ? dlsym(handle, wanted->symbol) : NULL};
    if (scope.address) {
        library = cxx_library_find(handle);
        memcpy(hooks, wanted, sizeof(hooks));
        rebind_find(&scope, hooks, HOOK_COUNT);
        if (hooks[HOOK_THROW].original && hooks[HOOK_RETHROW].original &&
            hooks[HOOK_RETHROWN_END].original)
            rebind_apply(&scope, hooks, HOOK_COUNT);
    }
    dlerror();
}

static void put_text(struct buffer *out, struct throws *throws, const char *type, const char *what)
{
    if (strncmp(throws->mangled, type, sizeof(throws->mangled))) {
        copy_text(throws->mangled, sizeof(throws->mangled), type);
        throws->name = cxx_demangle(&library, type);
    }
    buffer_puts(out, throws->name.text);
    buffer_puts(out, *what ? ": " : "");
    buffer_append(out, what, strnlen(what, CRASH_TEXT_LIMIT));
}

bool throws_find_current(const struct thread *thread, struct buffer *text, struct site **site)
{
    struct throws *throws = thread->throws;
    const struct thrown *thrown =
        throws && throws->count ? &throws->current[throws->count - 1] : NULL;
    void *object = thrown ? cxx_exception_object(thrown->exception) : NULL;
    if (!object)
        return false;
    *site = thrown->site;
    put_text(text, throws, cxx_exception_type(object), cxx_exception_what(&library, object, false));
    return true;
}

bool throws_find_handled(const struct thread *thread, struct buffer *text, struct site **site)
{
    struct throws *throws = thread->throws;
    if (!throws || !throws->handled.time || throws->handled.calls_ended != thread->calls_ended ||
        time_now(CLOCK_MONOTONIC_COARSE) - throws->handled.time > MOMENT)
        return false;
    *site = throws->handled.site;
    put_text(text, throws, throws->handled.type, throws->handled.what);
    return true;
}
