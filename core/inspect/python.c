#include "inspect/python.h"

#include <sys/auxv.h>

/* Where glibc's struct pthread has the thread's id. */
#if defined(__x86_64__)
#define PTHREAD_TID 0x2d0
#else
#define PTHREAD_TID 0xd0
#endif

#define GIL_HOLDER 8
#define GIL_LOCKED 16

/* Of a thread that runs: how many sound readings are compared, and how many are tried for those. */
#define READINGS_COMPARED 10
#define READINGS_TRIED 50
#define GLANCES_TRIED 3

#define CHUNK_SIZE 2048 /* it divides a page */
#define CHUNK_COUNT 16

/*
 * Up to 3.13, the collector's state lies in the first words of the interpreter's. It has three
 * generations, then a pointer to the first of them, and further on whether it is at work.
 */
#define COLLECTOR_SEARCH_WORDS 1024
#define GENERATIONS_SIZE 72
#define POINTER_TO_COLLECTING 104

struct python_thread {
    pid_t own_tid;
    uint64_t state; /* the address of its PyThreadState */
};

/* Py_Version came with 3.11. The two before it are told by a function that each added. */
static int read_minor(const struct process *process, const struct module *module)
{
    uint64_t version = object_find_symbol(module->object, "Py_Version");
    if (version)
        return (int)(process_read_word(process, module->bias + version) >> 16 & 0xff);
    if (object_find_symbol(module->object, "Py_NewRef"))
        return 10;
    return object_find_symbol(module->object, "PyThreadState_GetFrame") ? 9 : 0;
}

static uint64_t find_entry_point(const struct process *process)
{
    struct buffer vector = {0};
    uint64_t entry = 0;
    proc_read(&vector, process->pid, 0, "auxv");
    for (size_t i = 0; i < BUFFER_COUNT(&vector, Elf64_auxv_t); i++)
        if (BUFFER_ITEMS(&vector, Elf64_auxv_t)[i].a_type == AT_ENTRY)
            entry = BUFFER_ITEMS(&vector, Elf64_auxv_t)[i].a_un.a_val;
    buffer_free(&vector);
    return entry;
}

static int try_module(struct process *process, uint64_t address, struct python_layout *layout)
{
    const struct module *module = process_module(process, address);
    uint64_t runtime =
        module && module->object ? object_find_symbol(module->object, "_PyRuntime") : 0;
    if (!runtime)
        return 0;
    uint64_t words[PYTHON_PUBLISHED_WORDS] = {0};
    runtime += module->bias;
    process_read(process, runtime, words, sizeof(words));
    return python_layout_fill(layout, read_minor(process, module), runtime, words) ? 1 : -ENOTSUP;
}

/* The interpreter is linked into the program, or else it is a library. */
static int find_runtime(struct process *process, struct python_layout *layout)
{
    int found = try_module(process, find_entry_point(process), layout);
    const struct mapping *mapping;
    for (size_t i = 0; !found && (mapping = maps_at(&process->maps, i)); i++)
        if (mapping->executable && strstr(mapping->path, "/libpython3"))
            found = try_module(process, mapping->start, layout);
    return found;
}

static uint64_t find_gil(const struct process *process, const struct python_layout *layout,
                         uint64_t interpreter)
{
    if (layout->minor < 12)
        return layout->runtime + layout->gil;
    uint64_t field = interpreter + layout->gil;
    return layout->minor == 12 ? process_read_word(process, field) : field;
}

static uint64_t find_collecting(const struct process *process, uint64_t interpreter)
{
    uint64_t words[COLLECTOR_SEARCH_WORDS];
    if (!process_read(process, interpreter, words, sizeof(words)))
        return 0;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t address = interpreter + i * sizeof(*words);
        if (words[i] == address - GENERATIONS_SIZE)
            return address + POINTER_TO_COLLECTING;
    }
    return 0;
}

/* The lists may change as they are read, so their length is limited and nothing is trusted. */
int python_update(struct python *python, struct process *process)
{
    const struct python_layout *layout = &python->layout;
    if (python->sought_at != process->maps_time && python->found <= 0)
        python->found = find_runtime(process, &python->layout);
    python->sought_at = process->maps_time;
    python->threads.size = 0;
    if (python->found <= 0)
        return python->found;
    int steps = 2 * STACK_THREAD_LIMIT;
    for (uint64_t interpreter =
             process_read_word(process, layout->runtime + layout->runtime_interpreters);
         interpreter && steps-- > 0;
         interpreter = process_read_word(process, interpreter + layout->interpreter_next)) {
        python->gil = find_gil(process, layout, interpreter); /* the main one comes last */
        python->collecting = layout->minor <= 13 ? find_collecting(process, interpreter) : 0;
        for (uint64_t state = process_read_word(process, interpreter + layout->interpreter_threads);
             state && steps-- > 0;
             state = process_read_word(process, state + layout->thread_next)) {
            uint64_t id = process_read_word(process, state + layout->thread_id);
            if (layout->minor < 11)
                id = process_read_word(process, id + PTHREAD_TID);
            struct python_thread thread = {(pid_t)id, state};
            buffer_append(&python->threads, &thread, sizeof(thread));
        }
    }
    return python->found;
}

void python_close(struct python *python)
{
    buffer_free(&python->threads);
}

/* A state that was made for a new thread has its maker's id at first, so the oldest one counts. */
static uint64_t find_state(const struct python *python, pid_t own_tid)
{
    const struct python_thread *threads = BUFFER_ITEMS(&python->threads, struct python_thread);
    for (size_t i = BUFFER_COUNT(&python->threads, struct python_thread); i--;)
        if (threads[i].own_tid == own_tid)
            return threads[i].state;
    return 0;
}

/* Gives `anchor` to the last frames, which have none yet. */
static void anchor_last(struct buffer *frames, uint64_t anchor)
{
    struct python_frame *all = BUFFER_ITEMS(frames, struct python_frame);
    for (size_t i = BUFFER_COUNT(frames, struct python_frame); i && !all[i - 1].anchor; i--)
        all[i - 1].anchor = anchor;
}

/* Some of the frames lie on the native stack, whose copy is older than the rest. */
static bool read_memory(const void *process, uint64_t address, void *data, size_t size)
{
    return process_read_live(process, address, data, size);
}

/* Frames lie close together, so a few copies serve a whole walk, and are nearly of one moment. */
struct chunk_cache {
    const struct process *process;
    uint64_t starts[CHUNK_COUNT];
    char chunks[CHUNK_COUNT][CHUNK_SIZE];
};

static bool read_through_cache(const void *context, uint64_t address, void *data, size_t size)
{
    struct chunk_cache *cache = (struct chunk_cache *)context;
    uint64_t offset = address % CHUNK_SIZE, start = address - offset;
    size_t index = address / CHUNK_SIZE % CHUNK_COUNT;
    if (!start || offset + size > CHUNK_SIZE)
        return process_read_live(cache->process, address, data, size);
    if (cache->starts[index] != start)
        cache->starts[index] =
            process_read_live(cache->process, start, cache->chunks[index], CHUNK_SIZE) ? start : 0;
    if (cache->starts[index])
        memcpy(data, cache->chunks[index] + offset, size);
    return cache->starts[index];
}

bool python_read_frames(const struct python *python, const struct process *process, pid_t own_tid,
                        struct buffer *frames)
{
    struct chunk_cache cache;
    cache.process = process;
    memset(cache.starts, 0, sizeof(cache.starts));
    const struct python_memory memory = {read_through_cache, &cache};
    struct python_walk walk =
        python_walk_start(&memory, &python->layout, find_state(python, own_tid));
    frames->size = 0;
    for (int steps = 0; python_walk_next(&memory, &python->layout, &walk); steps++) {
        if (steps >= 2 * STACK_DEPTH_LIMIT ||
            BUFFER_COUNT(frames, struct python_frame) >= STACK_DEPTH_LIMIT)
            return false;
        if (walk.code)
            buffer_append(frames, &(struct python_frame){walk.code, walk.instruction, 0},
                          sizeof(struct python_frame));
        if (walk.anchor)
            anchor_last(frames, walk.anchor);
    }
    return true;
}

bool python_frame_position(const struct python *python, const struct process *process,
                           const struct python_frame *frame, struct python_position *position)
{
    return python_code_position(&(struct python_memory){read_memory, process}, &python->layout,
                                frame->code, frame->instruction, position);
}

/* A reading that has gone astray ends in no frame, or in one that no native frame runs. */
static bool is_sound(const struct python *python, const struct process *process,
                     const struct buffer *reading, bool whole)
{
    size_t count = BUFFER_COUNT(reading, struct python_frame);
    const struct python_frame *last =
        count ? &BUFFER_ITEMS(reading, struct python_frame)[count - 1] : NULL;
    if (!last || (whole && !last->anchor && python->layout.minor > 9))
        return false;
    struct python_position position = {0};
    bool has_line = python_frame_position(python, process, last, &position) && position.line;
    buffer_free(&position.file);
    buffer_free(&position.function);
    return has_line;
}

/* How many of their outermost frames two readings agree on. The innermost of those may move on. */
static size_t count_shared(const struct buffer *first, const struct buffer *second)
{
    const struct python_frame *a = BUFFER_ITEMS(first, struct python_frame),
                              *b = BUFFER_ITEMS(second, struct python_frame);
    size_t i = BUFFER_COUNT(first, struct python_frame),
           j = BUFFER_COUNT(second, struct python_frame), count = 0;
    for (bool same_line = true; same_line && i-- && j-- && a[i].code == b[j].code; count++)
        same_line = a[i].instruction == b[j].instruction;
    return count;
}

/* Returns how many readings end in the same frame as `chosen`, and how much all of those share. */
static size_t count_alike(const struct buffer *readings, size_t count, const struct buffer *chosen,
                          size_t *shared)
{
    size_t alike = 0;
    *shared = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t frames = count_shared(chosen, &readings[i]);
        alike += frames > 0;
        *shared = frames ? MIN(*shared, frames) : *shared;
    }
    return alike;
}

bool python_read_changing_frames(const struct python *python, const struct process *process,
                                 pid_t own_tid, struct buffer *frames)
{
    struct buffer readings[READINGS_COMPARED] = {{0}};
    bool whole[READINGS_COMPARED], result = true;
    size_t count = 0, most = 0, shared;
    for (int tries = find_state(python, own_tid) ? READINGS_TRIED : 0;
         tries-- && count < READINGS_COMPARED;) {
        whole[count] = python_read_frames(python, process, own_tid, &readings[count]);
        count += is_sound(python, process, &readings[count], whole[count]);
    }
    frames->size = 0;
    for (size_t i = 0; i < count; i++) {
        size_t alike = count_alike(readings, count, &readings[i], &shared);
        if (alike > most) {
            size_t size = shared * sizeof(struct python_frame);
            most = alike;
            result = whole[i];
            frames->size = 0;
            buffer_append(frames, readings[i].data + readings[i].size - size, size);
        }
    }
    for (size_t i = 0; i < READINGS_COMPARED; i++)
        buffer_free(&readings[i]);
    return result;
}

void python_glance_at_frames(const struct python *python, const struct process *process,
                             pid_t own_tid, struct buffer *frames)
{
    for (int tries = find_state(python, own_tid) ? GLANCES_TRIED : 0; tries--;) {
        bool whole = python_read_frames(python, process, own_tid, frames);
        size_t count = BUFFER_COUNT(frames, struct python_frame);
        if (count && (!whole || python->layout.minor == 9 ||
                      BUFFER_ITEMS(frames, struct python_frame)[count - 1].anchor))
            return;
    }
    frames->size = 0;
}

bool python_collects_garbage(const struct python *python, const struct process *process,
                             pid_t own_tid)
{
    return python->collecting && (int32_t)process_read_word(process, python->collecting) == 1 &&
           python_holds_gil(python, process, own_tid);
}

bool python_holds_gil(const struct python *python, const struct process *process, pid_t own_tid)
{
    uint64_t state = find_state(python, own_tid);
    return state && (int32_t)process_read_word(process, python->gil + GIL_LOCKED) == 1 &&
           process_read_word(process, python->gil + GIL_HOLDER) == state;
}

void python_anchor_frames(const struct python *python, struct buffer *frames,
                          const struct buffer *native_frames)
{
    static const char interpreter[] = "_PyEval_EvalFrameDefault";
    size_t next = 0,
           count = python->layout.minor == 9 ? BUFFER_COUNT(frames, struct python_frame) : 0;
    for (size_t i = 0; i < BUFFER_COUNT(native_frames, struct native_frame) && next < count; i++) {
        const struct native_frame *native = &BUFFER_ITEMS(native_frames, struct native_frame)[i];
        const struct module *module = native->module;
        const char *symbol =
            module && module->object
                ? object_symbol_at(module->object, native->pc - !native->exact - module->bias).name
                : NULL;
        if (symbol && !strncmp(symbol, interpreter, strlen(interpreter)))
            BUFFER_ITEMS(frames, struct python_frame)[next++].anchor = native->stack_pointer;
    }
}

static bool is_function_of(const struct python_argument *argument, struct python_position *position)
{
    size_t length = strlen(argument->file);
    return !strcmp(buffer_string(&position->function), argument->function) &&
           position->file.size >= length &&
           !memcmp(position->file.data + position->file.size - length, argument->file, length);
}

int python_read_argument(const struct python *python, const struct process *process, pid_t own_tid,
                         const struct python_argument *argument)
{
    enum {
        REFERENCE_FLAGS = 3,
        FIRST_DIGIT = 24 /* of an int, which has 30 bits to a digit */
    };
    const struct python_layout *layout = &python->layout;
    const struct python_memory memory = {read_memory, process};
    struct python_walk walk = python_walk_start(&memory, layout, find_state(python, own_tid));
    struct python_position position = {0};
    int32_t value = -1;
    uint64_t frame = walk.next;
    for (int steps = 0; steps < 2 * STACK_DEPTH_LIMIT && python_walk_next(&memory, layout, &walk);
         steps++, frame = walk.next) {
        if (walk.code &&
            python_code_position(&memory, layout, walk.code, walk.instruction, &position) &&
            is_function_of(argument, &position)) {
            uint64_t slot = frame + layout->frame_locals + argument->index * sizeof(uint64_t);
            uint64_t object = python_read_word(&memory, slot) & ~(uint64_t)REFERENCE_FLAGS;
            read_memory(process, object + layout->object_shift + FIRST_DIGIT, &value,
                        sizeof(value));
            break;
        }
    }
    buffer_free(&position.file);
    buffer_free(&position.function);
    return value;
}
