#include "rank/guest/last_thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/proc.h"
#include "rank/guest/guest.h"

#define LOOK_INTERVAL (200 * MILLISECOND)
#define EXIT_STACK_SIZE (4 << 20) /* the program's exit handlers run on it */

static pthread_key_t exit_key;
static atomic_bool watching;

static bool program_has_ended(void)
{
    /* The folder has a link for each thread, as well as the two that every folder has. */
    const nlink_t folder = 2, ended_main = 1;
    struct stat tasks;
    struct thread_counts own = guest_count_threads();
    return proc_state(getpid()) == 'Z' && !stat("/proc/self/task", &tasks) &&
           guest_count_threads().ended == own.ended &&
           tasks.st_nlink == folder + ended_main + own.started - own.ended;
}

static void *exit_after_program(void *unused)
{
    (void)unused;
    while (!program_has_ended())
        nanosleep(&(struct timespec){.tv_nsec = LOOK_INTERVAL}, NULL);
    exit(EXIT_SUCCESS);
}

static void start_watching(void *unused)
{
    (void)unused;
    pthread_t thread;
    struct thread_counts own = guest_count_threads();
    if (own.started != own.ended && !atomic_exchange(&watching, true) &&
        !guest_start_thread(&thread, "rankfs-exit", EXIT_STACK_SIZE, exit_after_program, NULL))
        pthread_detach(thread);
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, start_watching);
}

void last_thread_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    pthread_setspecific(exit_key, &exit_key);
}

void last_thread_forget_after_fork(void)
{
    watching = false;
}
