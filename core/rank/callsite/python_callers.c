#include "rank/callsite/python_callers.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "python/code.h"

#define LINES_KEPT 3 /* the site and its callers */
#define FRAMES_SEARCHED 256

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
            .fit = line_fit_of_python(buffer_string(&position.file)),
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
    for (size_t i = 0; i < MIN(choice.count, LINES_KEPT); i++)
        site = site ? add_caller(sites, site, choice.frames[i]) : (struct site *)choice.frames[i];
    return choice.count ? site : NULL;
}
