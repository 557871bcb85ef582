#include "rank/callsite/callers.h"

#include <link.h>
#include <pthread.h>
#include <unwind.h>

#include "rank/callsite/python_callers.h"

/* It reads between the variables of other functions. */
#define READS_STACK __attribute__((no_sanitize("address")))

struct unwinding {
    struct callers *callers;
    uintptr_t frame;   /* the wrapper's */
    uintptr_t stack;   /* the stack pointer in the frame before */
    struct site *site; /* as far as it is known */
    unsigned depth;    /* 0 until the innermost frame of the site has been passed */
};

static uintptr_t program_start = UINTPTR_MAX, program_end;

/* The loader lists the program first. */
static int measure_program(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD)
            continue;
        program_start = MIN(program_start, program->dlpi_addr + segment->p_vaddr);
        program_end = MAX(program_end, program->dlpi_addr + segment->p_vaddr + segment->p_memsz);
    }
    return 1;
}

__attribute__((constructor)) static void find_program(void)
{
    dl_iterate_phdr(measure_program, NULL);
}

static struct site *frame_site(struct callers *callers, const struct site *inner, uintptr_t address)
{
    struct site *site = site_find(&callers->sites, inner, address);
    if (site)
        return site;
    struct site model = {
        .inner = inner,
        .address = (const void *)address,
        .is_outermost = address >= program_start && address < program_end,
    };
    return site_add(&callers->sites, &model, address);
}

static void measure_stack(struct callers *callers)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 1;
    if (!pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    callers->stack_low = (uintptr_t)low;
    callers->stack_high = (uintptr_t)low + size;
}

/* Where between `low` and `high` the return address is kept, or 0. On x86 it is the first tried. */
static READS_STACK uintptr_t find_slot(uintptr_t low, uintptr_t high, uintptr_t address)
{
    for (uintptr_t slot = high - sizeof(slot); slot >= low; slot -= sizeof(slot))
        if (*(const uintptr_t *)slot == address)
            return slot;
    return 0;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct unwinding *unwinding = argument;
    struct site *inner = unwinding->site;
    uintptr_t address = _Unwind_GetIP(context), low = unwinding->stack;
    uintptr_t high = unwinding->stack = _Unwind_GetCFA(context);
    if (!unwinding->depth) {
        unwinding->depth = address == (uintptr_t)inner->address;
        return _URC_NO_REASON;
    }
    bool on_stack = low >= unwinding->frame && high <= unwinding->callers->stack_high;
    uintptr_t slot = address && on_stack ? find_slot(low, high, address) : 0;
    struct site *site = slot ? frame_site(unwinding->callers, inner, address) : NULL;
    if (!site)
        return _URC_END_OF_STACK;
    inner->caller_slot = (uint32_t)(slot - unwinding->frame);
    unwinding->site = site;
    return site->is_outermost || ++unwinding->depth == CALLER_LIMIT ? _URC_END_OF_STACK
                                                                    : _URC_NO_REASON;
}

static NEVER_INLINE struct site *unwind(struct callers *callers, struct site *innermost,
                                        uintptr_t frame)
{
    struct unwinding unwinding = {.callers = callers, .frame = frame, .site = innermost};
    int saved_errno = errno;
    _Unwind_Backtrace(add_frame, &unwinding);
    errno = saved_errno;
    /* Whatever ended the chain would end it again. */
    unwinding.site->is_outermost = true;
    return unwinding.site;
}

READS_STACK struct site *callers_find(struct callers *callers, const void *address,
                                      const void *frame)
{
    struct site *innermost = frame_site(callers, NULL, (uintptr_t)address), *site = innermost;
    if (!site || site->is_outermost)
        return site;
    struct site *from_python = python_callers_find(&callers->sites, innermost, python_own_thread());
    if (from_python)
        return from_python;
    if (UNLIKELY(!callers->stack_high))
        measure_stack(callers);
    /* A coroutine or a signal handler may have a stack of its own, whose end is not known. */
    uintptr_t base = (uintptr_t)frame;
    if (base < callers->stack_low || base >= callers->stack_high)
        return site;

    while (site && !site->is_outermost) {
        uintptr_t slot = base + site->caller_slot;
        bool known = site->caller_slot && slot < callers->stack_high;
        site = known ? site_find(&callers->sites, site, *(const uintptr_t *)slot) : NULL;
    }
    return site ?: unwind(callers, innermost, base);
}
