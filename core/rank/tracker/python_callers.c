#include "rank/tracker/python_callers.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "store/python_code.h"

static struct python_layout layout;
static void *(*thread_state)(void); /* NULL if the process has no Python of a known version */

/* Whatever calls the runtime from Python has loaded the interpreter before this module. */
__attribute__((constructor)) static void find_python(void)
{
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const uint64_t *runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
    const char *text = version && runtime ? version() : "";
    if (!strncmp(text, "3.", 2) &&
        python_layout_fill(&layout, (int)strtol(text + 2, NULL, 10), (uintptr_t)runtime, runtime))
        thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    dlerror();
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

static uint64_t innermost_frame(void)
{
    uint64_t holder = thread_state ? (uintptr_t)thread_state() : 0;
    if (holder && (layout.minor == 11 || layout.minor == 12))
        holder = word_at(holder + layout.thread_c_frame);
    return holder ? word_at(holder + layout.thread_frame) : 0;
}

static bool is_installed(const char *file)
{
    return strstr(file, "-packages/") || strstr(file, "/lib/python3.") ||
           strstr(file, "/lib64/python3.") || *file == '<';
}

/* Returns NULL if the frame has no source, or there is no room. */
static NEVER_INLINE struct site *add_line(struct map *sites, const struct site *inner, uint64_t key,
                                          uint64_t code, uint64_t instruction)
{
    struct python_position position = {0};
    struct site *site = NULL;
    if (python_code_position(&(struct python_memory){.read = read_own}, &layout, code, instruction,
                             &position)) {
        struct site model = {
            .inner = inner,
            .file = buffer_string(&position.file),
            .function = buffer_string(&position.function),
            .line = position.line,
        };
        model.is_outermost = !is_installed(model.file);
        site = site_add(sites, &model, key);
    }
    buffer_free(&position.file);
    buffer_free(&position.function);
    return site;
}

struct site *python_callers_find(struct map *sites, struct site *site)
{
    uint64_t frame = innermost_frame();
    if (!frame)
        return NULL;
    for (unsigned depth = 0; frame && depth < CALLER_LIMIT;
         depth++, frame = word_at(frame + layout.frame_previous)) {
        if (layout.minor >= 12 &&
            *(const uint8_t *)(frame + layout.frame_entry) >= PYTHON_OWNED_BY_C)
            continue;
        uint64_t code = word_at(frame + layout.frame_code) & ~(uint64_t)PYTHON_REFERENCE_FLAGS;
        uint64_t instruction = word_at(frame + layout.frame_instruction);
        /* Before 3.11 it is an int, beside another that changes. */
        if (layout.minor < 11)
            instruction = (uint32_t)instruction;
        /* Other code may come to have the same address, but hardly the same name and lines too. */
        uint64_t key =
            hash_mix(code ^ instruction << 24,
                     word_at(code + layout.code_name) ^ word_at(code + layout.code_lines) << 16);
        site = site_find(sites, site, key) ?: add_line(sites, site, key, code, instruction) ?: site;
        if (site->file && site->is_outermost)
            break;
    }
    return site;
}
