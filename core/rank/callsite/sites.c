#include "rank/callsite/sites.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

#include "store/manifest.h"
#include "symbols/own_code.h"

#include "python/exception.h"
#include "python/traceback.h"

struct site *site_add(struct map *sites, const struct site *model, uint64_t key)
{
    size_t file_size = model->file ? strlen(model->file) + 1 : 0;
    size_t function_size = model->function ? strlen(model->function) + 1 : 0;
    struct site *site =
        sites->count < SITE_LIMIT ? malloc(sizeof(*site) + file_size + function_size) : NULL;
    if (!site)
        return NULL;
    char *texts = (char *)(site + 1);
    *site = *model;
    site->entry.key = hash_mix(site_key(model->inner), key);
    if (model->file)
        site->file = memcpy(texts, model->file, file_size);
    if (model->function)
        site->function = memcpy(texts + file_size, model->function, function_size);
    map_add(sites, &site->entry);
    return site;
}

uint32_t site_describe(const struct site *site, struct snapshot *snapshot)
{
    uint32_t row = 0;
    for (; site; site = site->inner)
        row = site->address
                  ? snapshot_add_frame(snapshot, site->address, row)
                  : snapshot_add_line(snapshot, site->file, site->line, site->function, row);
    return row;
}

#define LINES_KEPT 3 /* the site and its callers */
#define FRAMES_SEARCHED 256

static char own_code[MANIFEST_OWN_SIZE];
static struct python_layout layout;
static int (*is_initialized)(void);
static void *(*thread_state)(void); /* NULL if the process has no Python of a known version */

/* Whatever calls the runtime from Python has loaded the interpreter before this module. */
__attribute__((constructor)) static void find_python(void)
{
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const uint64_t *runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
    const char *text = version && runtime ? version() : "";
    is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (is_initialized && !strncmp(text, "3.", 2) &&
        python_layout_fill(&layout, (int)strtol(text + 2, NULL, 10), (uintptr_t)runtime, runtime))
        thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    dlerror();
    if (thread_state)
        own_code_find(own_code, sizeof(own_code), getpid(), secure_getenv(OWN_VARIABLE));
}

const void *python_own_thread(void)
{
    /* As Python ends, it frees the frames of the threads that are still running. */
    return thread_state && is_initialized() ? thread_state() : NULL;
}

static bool read_own(const void *unused, uint64_t address, void *data, size_t size)
{
    (void)unused;
    memcpy(data, (const void *)address, size);
    return true;
}

static const struct python_memory memory = {.read = read_own};

static NEVER_INLINE struct site *add_line(struct map *sites, uint64_t key, uint64_t code,
                                          uint64_t instruction)
{
    struct python_position position = {0};
    struct site model = {0};
    if (python_code_position(&memory, &layout, code, instruction, &position))
        model = (struct site){
            .file = buffer_string(&position.file),
            .function = buffer_string(&position.function),
            .line = position.line,
            .fit = line_fit_of_python(own_code, buffer_string(&position.file)),
        };
    struct site *line = site_add(sites, &model, key);
    buffer_free(&position.file);
    buffer_free(&position.function);
    return line;
}

/* The frame's line as a site with no inner frames, or NULL if there is no room. */
static struct site *find_line(struct map *sites, uint64_t code, uint64_t instruction)
{
    /* Other code may come to have the same address, but hardly the same name and lines too. */
    uint64_t name = python_read_word(&memory, code + layout.code_name);
    uint64_t lines = python_read_word(&memory, code + layout.code_lines);
    uint64_t key = (code ^ instruction << 24) * HASH_FACTOR + (name ^ lines << 16);
    return site_find(sites, NULL, key) ?: add_line(sites, key, code, instruction);
}

static struct site *add_caller(struct map *sites, struct site *inner, const struct site *line)
{
    struct site *site = site_find(sites, inner, line->entry.key);
    if (site)
        return site;
    struct site model = {
        .inner = inner,
        .file = line->file,
        .function = line->function,
        .line = line->line,
        .fit = line->fit,
    };
    return site_add(sites, &model, line->entry.key) ?: inner;
}

static struct site *add_choice(struct map *sites, struct site *site,
                               const struct line_choice *choice)
{
    for (size_t i = 0; i < MIN(choice->count, LINES_KEPT); i++)
        site = site ? add_caller(sites, site, choice->frames[i]) : (struct site *)choice->frames[i];
    return choice->count ? site : NULL;
}

struct site *python_callers_find(struct map *sites, struct site *site, const void *thread)
{
    struct line_choice choice = {.fit = FIT_PYTHON_PACKAGE};
    struct python_walk walk = python_walk_start(&memory, &layout, (uintptr_t)thread);
    for (unsigned depth = 0; depth < FRAMES_SEARCHED && python_walk_next(&memory, &layout, &walk);
         depth++) {
        if (!walk.code)
            continue;
        struct site *line = find_line(sites, walk.code, walk.instruction);
        if (line)
            line_choice_offer(&choice, line, line->fit);
        if (!line || (choice.fit == FIT_USER && choice.count == LINES_KEPT))
            break;
    }
    return add_choice(sites, site, &choice);
}

uint64_t python_own_exception(void)
{
    const void *thread = python_own_thread();
    return thread ? python_exception_of_thread(&memory, &layout, (uintptr_t)thread) : 0;
}

/* The last lines of a traceback, which are its innermost. */
struct traceback_lines {
    struct map *sites;
    const struct site *ring[64];
    size_t count;
};

static void keep_line(struct traceback_lines *lines, const struct site *line)
{
    if (line)
        lines->ring[lines->count++ % COUNT_OF(lines->ring)] = line;
}

static void keep_own_line(uint64_t code, uint64_t instruction, void *context)
{
    struct traceback_lines *lines = context;
    keep_line(lines, find_line(lines->sites, code, instruction));
}

static void keep_workers_line(const char *file, uint32_t line, const char *function, void *context)
{
    struct traceback_lines *lines = context;
    struct site model = {.file = file,
                         .function = function,
                         .line = line,
                         .fit = line_fit_of_python(own_code, file)};
    uint64_t key = hash_text(line, file);
    keep_line(lines, site_find(lines->sites, NULL, key) ?: site_add(lines->sites, &model, key));
}

struct site *python_exception_site(struct map *sites, uint64_t exception, struct buffer *text)
{
    struct traceback_lines lines = {.sites = sites};
    struct buffer workers = {0};
    python_exception_visit_frames(&memory, &layout, exception, keep_own_line, &lines);
    python_exception_put_text(&memory, &layout, exception, text);
    if (python_traceback_of_worker(buffer_string(text), &workers, keep_workers_line, &lines)) {
        buffer_free(text);
        *text = workers;
    }
    struct line_choice choice = {.fit = FIT_SYSTEM};
    for (size_t back = 1; back <= MIN(lines.count, COUNT_OF(lines.ring)); back++) {
        const struct site *line = lines.ring[(lines.count - back) % COUNT_OF(lines.ring)];
        line_choice_offer(&choice, line, line->fit);
    }
    return add_choice(sites, NULL, &choice);
}

/* It reads between the variables of other functions. */
#define READS_STACK __attribute__((no_sanitize("address")))

struct unwinding {
    struct site_callers *callers;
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

static struct site *frame_site(struct site_callers *callers, const struct site *inner,
                               uintptr_t address)
{
    struct site *site = site_find(&callers->sites, inner, address);
    if (site)
        return site;
    bool is_programs = address >= program_start && address < program_end;
    struct site model = {
        .inner = inner,
        .address = (const void *)address,
        .program_frames = (uint8_t)((inner ? inner->program_frames : 0) + is_programs),
    };
    model.is_outermost = model.program_frames > callers->more_program_frames;
    return site_add(&callers->sites, &model, address);
}

static void measure_stack(struct site_callers *callers)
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

static _Unwind_Reason_Code stop_at_once(struct _Unwind_Context *context, void *unused)
{
    (void)context, (void)unused;
    return _URC_END_OF_STACK;
}

/*
 * A portable build has its own copy of libgcc's unwinder, which fills a table at its first walk. If
 * the program's exception comes through a wrapper before that, the copy aborts.
 */
__attribute__((constructor)) static void prepare_unwinder(void)
{
    _Unwind_Backtrace(stop_at_once, NULL);
}

static NEVER_INLINE struct site *unwind(struct site_callers *callers, struct site *innermost,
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

READS_STACK struct site *callers_find(struct site_callers *callers, const void *address,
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
