/*
 * frames SEED: many threads fall asleep, each at the end of a random chain of calls. The frames
 * differ in size, grow, are aligned, or take arguments on the stack; calls are direct or by
 * pointer; and other chains, which have returned, leave their frames in the memory that these do
 * not write.
 *
 * With an odd SEED, the functions whose frames have no fixed size are called only by name. With an
 * even one, they are called only by pointer.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define THREADS 200
#define APART __attribute__((noinline, noclone))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

struct chain {
    unsigned seed;
    int depth;
    bool sleeps;
};

typedef long link_function(struct chain chain);
static link_function small, large, growing, aligned, with_arguments, forwarding;
static link_function *volatile links[] = {small, large, with_arguments, growing, aligned};
static bool by_name;
static int never[2];

static inline __attribute__((always_inline)) long go_on(struct chain chain)
{
    char byte;
    if (!chain.depth--)
        return chain.sleeps ? read(never[0], &byte, 1) : snprintf(NULL, 0, "%u", chain.seed);
    switch (rand_r(&chain.seed) % 6 + 3 * by_name * (rand_r(&chain.seed) % 2)) {
    case 0:
        return small(chain);
    case 1:
        return large(chain);
    case 2:
        return with_arguments(chain);
    case 6:
        return growing(chain);
    case 7:
        return aligned(chain);
    case 8:
        return forwarding(chain);
    default:
        return links[rand_r(&chain.seed) % (by_name ? 3 : 5)](chain);
    }
}

static inline __attribute__((always_inline)) void leave_frames(struct chain *chain)
{
    if (chain->sleeps && rand_r(&chain->seed) % 2)
        KEEP(go_on((struct chain){(unsigned)rand_r(&chain->seed), 5, false}));
}

APART static long small(struct chain chain)
{
    leave_frames(&chain);
    return go_on(chain) + 1;
}

APART static long large(struct chain chain)
{
    char room[3000];
    KEEP(room);
    leave_frames(&chain);
    return go_on(chain) + 1;
}

APART static long growing(struct chain chain)
{
    leave_frames(&chain);
    char *room = alloca((size_t)rand_r(&chain.seed) % 8000);
    KEEP(room);
    return go_on(chain) + 1;
}

APART static long aligned(struct chain chain)
{
    _Alignas(256) char room[300];
    KEEP(room);
    leave_frames(&chain);
    return go_on(chain) + 1;
}

APART static long take_arguments(long a, long b, long c, long d, long e, long f, long g, long h,
                                 struct chain chain)
{
    return go_on(chain) + a + b + c + d + e + f + g + h;
}

APART static long with_arguments(struct chain chain)
{
    leave_frames(&chain);
    return take_arguments(1, 2, 3, 4, 5, 6, 7, 8, chain) + 1;
}

/* Optimised, it ends in a jump. */
APART static long forwarding(struct chain chain)
{
    return growing(chain);
}

static void *start(void *seed)
{
    struct chain chain = {(unsigned)(long)seed, 1 + (int)((long)seed % 5), true};
    leave_frames(&chain);
    return (void *)(go_on(chain) + 1);
}

int main(int argc, char **argv)
{
    if (argc < 2 || pipe(never))
        return 2;
    by_name = atol(argv[1]) % 2;
    for (long i = 0; i < THREADS; i++)
        pthread_create(&(pthread_t){0}, NULL, start, (void *)(atol(argv[1]) * THREADS + i));
    puts("ready");
    fflush(stdout);
    return pause();
}
