/* One inspection of a process serves many looks, while the process changes. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inspect/inspect.h"
#include "support.h"

#define LOOKS 50

static int orders[2], answers[2];
static volatile double sink;

static NEVER_INLINE void *spin(void *unused)
{
    for (;;)
        sink++;
    return unused;
}

/* Spends nearly all of its time in a library that the process did not have at first. */
static void *spin_in_library(void *checksum)
{
    static const char data[1 << 20];
    unsigned long (*crc)(const void *, size_t, unsigned long) = checksum;
    for (;;)
        sink = (double)crc(data, sizeof(data), 0);
    return NULL;
}

/* Starts a thread for each byte that it is sent. */
static _Noreturn void be_inspected(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (char order; read(orders[0], &order, 1) == 1; (void)!write(answers[1], "", 1)) {
        void *checksum = order == 'l' ? dlsym(dlopen("libxxhash.so.0", RTLD_NOW), "XXH64") : NULL;
        pthread_create(&(pthread_t){0}, NULL, checksum ? spin_in_library : spin, checksum);
    }
    _exit(0);
}

static void order(char what)
{
    ck_assert(write(orders[1], &what, 1) == 1 && read(answers[0], &what, 1) == 1);
}

/* Looks until the last of `count` threads runs in `function`. Every look must be whole. */
static void await_function(struct inspection *inspection, size_t count, const char *function)
{
    for (const char *found = NULL; !found || strcmp(found, function);) {
        inspection_look(inspection, NULL);
        ck_assert_ptr_null(inspection->missing);
        ck_assert_uint_eq(BUFFER_COUNT(&inspection->views, struct thread_view), count);
        const struct thread_view *last =
            &BUFFER_ITEMS(&inspection->views, struct thread_view)[count - 1];
        ck_assert_pstr_eq(last->cut, NULL);
        const struct native_frame *frame = BUFFER_ITEMS(&last->native_frames, struct native_frame);
        found = object_symbol_at(frame->module->object, frame->pc - frame->module->bias).name;
    }
}

static bool may_sample(struct inspection *inspection)
{
    inspection_look(inspection, NULL);
    const char *cut = BUFFER_ITEMS(&inspection->views, struct thread_view)[1].cut;
    return !cut || !strstr(cut, "perf events are forbidden");
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

START_TEST(later_looks_see_new_threads_and_libraries_and_open_nothing_again)
{
    ck_assert(!pipe(orders) && !pipe(answers));
    pid_t child = fork();
    if (!child)
        be_inspected();
    int free_at_first = lowest_free_descriptor();
    struct inspection inspection;
    inspection_open(&inspection, child, NULL);
    order('s');
    if (may_sample(&inspection)) {
        await_function(&inspection, 2, "spin");
        order('l');
        await_function(&inspection, 3, "XXH64");
        size_t modules = inspection.process.modules.size;
        for (int look = 0; look < LOOKS; look++)
            await_function(&inspection, 3, "XXH64");
        ck_assert_uint_eq(inspection.process.modules.size, modules);
    }

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    inspection_look(&inspection, NULL);
    ck_assert_str_eq(inspection.missing, "the process had ended");
    inspection_close(&inspection);
    ck_assert_int_eq(lowest_free_descriptor(), free_at_first);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, later_looks_see_new_threads_and_libraries_and_open_nothing_again);
}
