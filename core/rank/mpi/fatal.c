/*
 * Learns of an error for which MPI is about to end the job.
 *
 * An error handler of rankfs's would show in MPI_Comm_get_errhandler, and could not make MPI print
 * what it prints otherwise. So MPI's own handler stays, and is only watched.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "rank/guest/rebind.h"
#include "rank/mpi/hooks.h"
#include "rank/preload/report.h"

/* `function` is MPI's name for the call that failed, which matters if rankfs does not follow it. */
static void report(int code, const char *function, const char *message)
{
    int saved_errno = errno;
    const struct call *call = call_current();
    char text[CRASH_TEXT_LIMIT];
    bool is_named = !call && function;
    snprintf(text, sizeof(text), "%.64s%s%.900s", is_named ? function : "", is_named ? ": " : "",
             message);
    /* Without its launcher a job is being ended, and the rank is best shown as it was. */
    if (!rankfs_runtime_is_orphaned()) {
        tracker_fail(SNAPSHOT_FAILING, call, code, text);
        rankfs_report_crash(CRASH_LIBRARY_ERROR, code, text);
    }
    errno = saved_errno;
}

#ifdef OPEN_MPI

/* Open MPI pads a predefined error handler to more than this. */
#define HANDLER_WORDS 64

/* After the code come the name of the call that failed, and NULL. */
typedef void error_function(void *object, int *code, ...);

static void pass_on(error_function *original, void *object, int *code, const char *function)
{
    char message[MPI_MAX_ERROR_STRING] = "";
    int length;
    /* Outside these phases, asking would be another fatal error. */
    if (code && (state.phase == SNAPSHOT_WORKING || state.phase == SNAPSHOT_FINALIZING)) {
        PMPI_Error_string(*code, message, &length);
        report(*code, function, message);
    }
    original(object, code, function, NULL);
}

#define EACH_FUNCTION(DO) \
    DO(are_fatal_comm)    \
    DO(are_fatal_file) DO(are_fatal_win) DO(abort_comm) DO(abort_file) DO(abort_win)

#define DEFINE_WATCHER(name)                                               \
    __attribute__((weak)) error_function ompi_mpi_errors_##name##_handler; \
    static void watch_##name(void *object, int *code, ...)                 \
    {                                                                      \
        va_list arguments;                                                 \
        va_start(arguments, code);                                         \
        const char *function = va_arg(arguments, const char *);            \
        va_end(arguments);                                                 \
        pass_on(ompi_mpi_errors_##name##_handler, object, code, function); \
    }
EACH_FUNCTION(DEFINE_WATCHER)

/* A handler holds the addresses of its functions, at places that differ between releases. */
static void replace_functions(error_function **handler)
{
#define PAIR(name) {ompi_mpi_errors_##name##_handler, watch_##name},
    error_function *const pairs[][2] = {EACH_FUNCTION(PAIR)};
    for (size_t word = 0; handler && word < HANDLER_WORDS; word++)
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            if (pairs[i][0] && handler[word] == pairs[i][0])
                WRITE_ONCE(handler[word], pairs[i][1]);
}

void fatal_errors_watch(void)
{
    /* MPI_ERRORS_ABORT came with Open MPI 5, and the header may be older than the library. */
    extern __attribute__((weak)) error_function *errors_abort[] __asm__("ompi_mpi_errors_abort");
    replace_functions((void *)MPI_ERRORS_ARE_FATAL);
    replace_functions(errors_abort);
}

#else

#define FATAL "Fatal error in "
#define STACK ", error stack:"

/*
 * MPICH exports nothing on its way from an error to the end of the job, but it prints this:
 *
 *     Abort(CODE) on node 2 (rank 2 in comm 0): Fatal error in FUNCTION: SUMMARY, error stack:
 *     FUNCTION(LINE): ...
 *     FUNCTION(LINE): DETAIL
 */
static void read_complaint(char *text)
{
    char *function = strstr(text, FATAL);
    char *summary = function ? strstr(function, ": ") : NULL;
    if (!summary)
        return;
    int code = strncmp(text, "Abort(", strlen("Abort("))
                   ? 0
                   : (int)strtol(strchr(text, '(') + 1, NULL, 10);
    *summary = '\0';
    summary += strlen(": ");
    for (size_t length = strlen(summary); length && summary[length - 1] == '\n';)
        summary[--length] = '\0';
    char *stack = strstr(summary, STACK), *last_line = strrchr(summary, '\n');
    char *detail = stack && last_line ? strstr(last_line, ": ") : NULL;
    if (stack)
        *stack = '\0';
    if (detail && strcmp(detail + strlen(": "), summary))
        memmove(stack, detail, strlen(detail) + 1);

    /* The name is PMPI_Send or internal_Send. */
    char name[64];
    const char *ending = strchr(function, '_');
    snprintf(name, sizeof(name), "MPI%s", ending ?: "");
    report(code, name, summary);
}

static NEVER_INLINE void read_output(const char *text)
{
    char copy[4096];
    snprintf(copy, sizeof(copy), "%s", text);
    read_complaint(copy);
}

/* Releases print the message with "%s" or "%s\n", which a compiler may turn into fputs. */
static int watch_fputs(const char *text, FILE *stream)
{
    if (stream == stderr)
        read_output(text);
    return fputs(text, stream);
}

static int watch_vfprintf(FILE *stream, const char *format, va_list arguments)
{
    if (stream == stderr && !strncmp(format, "%s", strlen("%s"))) {
        va_list copy;
        va_copy(copy, arguments);
        read_output(va_arg(copy, const char *) ?: "");
        va_end(copy);
    }
    return vfprintf(stream, format, arguments);
}

static int watch_checked_vfprintf(FILE *stream, int flag, const char *format, va_list arguments)
{
    (void)flag;
    return watch_vfprintf(stream, format, arguments);
}

void fatal_errors_watch(void)
{
    struct rebinding rebindings[] = {
        {.symbol = "fputs", .replacement = watch_fputs, .wanted = true},
        {.symbol = "vfprintf", .replacement = watch_vfprintf, .wanted = true},
        {.symbol = "__vfprintf_chk", .replacement = watch_checked_vfprintf, .wanted = true},
    };
    if (state.phase == SNAPSHOT_STARTING)
        rebind_apply(&(struct rebind_scope){.address = PMPI_Comm_rank}, rebindings,
                     COUNT_OF(rebindings));
}

#endif
