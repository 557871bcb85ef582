#include "rank/callsite/python_callers.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "python/code.h"
#include "symbols/owner.h"

#define LINES_KEPT 3 /* the site and its callers */
#define FRAMES_SEARCHED 256

static struct python_layout layout;
static char *runtime_folder;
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

void python_callers_pass_over(const char *folder)
{
    runtime_folder = strdup(folder);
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

static uint64_t word_at(uint64_t address)
{
    uint64_t word;
    read_own(NULL, address, &word, sizeof(word));
    return word;
}

static uint64_t innermost_frame(uint64_t thread)
{
    bool in_c_frame = layout.minor == 11 || layout.minor == 12;
    uint64_t holder = thread && in_c_frame ? word_at(thread + layout.thread_c_frame) : thread;
    return holder ? word_at(holder + layout.thread_frame) : 0;
}

static enum site_merit merit_of(const char *file)
{
    if (runtime_folder && !strncmp(file, runtime_folder, strlen(runtime_folder)))
        return MERIT_NONE;
    enum code_owner owner = owner_of_python(file);
    if (owner == CODE_USER)
        return MERIT_USER;
    /* The rest of packages' code is what they have generated. */
    return owner == CODE_PACKAGE && strstr(file, "-packages/") ? MERIT_PACKAGE : MERIT_NONE;
}

static NEVER_INLINE struct site *add_line(struct map *sites, uint64_t key, uint64_t code,
                                          uint64_t instruction)
{
    struct python_position position = {0};
    struct site model = {0};
    if (python_code_position(&(struct python_memory){.read = read_own}, &layout, code, instruction,
                             &position))
        model = (struct site){
            .file = buffer_string(&position.file),
            .function = buffer_string(&position.function),
            .line = position.line,
            .merit = merit_of(buffer_string(&position.file)),
        };
    struct site *line = site_add(sites, &model, key);
    buffer_free(&position.file);
    buffer_free(&position.function);
    return line;
}

/* The frame's line as a site with no inner frames, or NULL if there is no room. */
static struct site *find_line(struct map *sites, uint64_t frame)
{
    uint64_t code = word_at(frame + layout.frame_code) & ~(uint64_t)PYTHON_REFERENCE_FLAGS;
    uint64_t instruction = word_at(frame + layout.frame_instruction);
    /* Before 3.11 it is an int, beside another that changes. */
    if (layout.minor < 11)
        instruction = (uint32_t)instruction;
    /* Other code may come to have the same address, but hardly the same name and lines too. */
    uint64_t key = hash_mix(code ^ instruction << 24, word_at(code + layout.code_name) ^
                                                          word_at(code + layout.code_lines) << 16);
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
        .merit = line->merit,
    };
    return site_add(sites, &model, line->entry.key) ?: inner;
}

struct site *python_callers_find(struct map *sites, struct site *site, const void *thread)
{
    struct site *lines[LINES_KEPT];
    unsigned count = 0;
    enum site_merit best = MERIT_PACKAGE;
    uint64_t frame = innermost_frame((uintptr_t)thread);
    for (unsigned depth = 0;
         frame && depth < FRAMES_SEARCHED && (best != MERIT_USER || count < LINES_KEPT);
         depth++, frame = word_at(frame + layout.frame_previous)) {
        if (layout.minor >= 12 &&
            *(const uint8_t *)(frame + layout.frame_entry) >= PYTHON_OWNED_BY_C)
            continue;
        struct site *line = find_line(sites, frame);
        if (!line)
            break;
        if (line->merit > best) {
            best = line->merit;
            count = 0;
        }
        if (line->merit == best && count < LINES_KEPT)
            lines[count++] = line;
    }
    for (unsigned i = 0; i < count; i++)
        site = site ? add_caller(sites, site, lines[i]) : lines[i];
    return count ? site : NULL;
}
