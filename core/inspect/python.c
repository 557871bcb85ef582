#include "inspect/python.h"

/* Where glibc's struct pthread has the thread's id. */
#if defined(__x86_64__)
#define PTHREAD_TID 0x2d0
#else
#define PTHREAD_TID 0xd0
#endif

#define GIL_HOLDER 8
#define GIL_LOCKED 16

struct python_thread {
    pid_t own_tid;
    uint64_t state; /* the address of its PyThreadState */
};

static uint64_t find_gil(const struct process *process, const struct python_layout *layout,
                         uint64_t interpreter)
{
    if (layout->minor < 12)
        return layout->runtime + layout->gil;
    uint64_t field = interpreter + layout->gil;
    return layout->minor == 12 ? process_read_word(process, field) : field;
}

/* The lists may change as they are read, so their length is limited and nothing is trusted. */
int python_update(struct python *python, struct process *process)
{
    const struct python_layout *layout = &python->layout;
    if (python->sought_at != process->maps_time && python->found <= 0)
        python->found = python_runtime_find(process, &python->layout);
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

/*
 * Each entry into the interpreter keeps a structure on the native stack: a C frame in 3.10 and
 * 3.11, and from 3.12 a frame of its own among the Python ones.
 */
bool python_read_frames(const struct python *python, const struct process *process, pid_t own_tid,
                        struct buffer *frames)
{
    const struct python_layout *layout = &python->layout;
    uint64_t state = find_state(python, own_tid);
    if (!state)
        return true;
    uint64_t c_frame =
        layout->thread_c_frame ? process_read_word(process, state + layout->thread_c_frame) : 0;
    bool in_c_frame = layout->minor == 11 || layout->minor == 12;
    uint64_t address =
        process_read_word(process, (in_c_frame ? c_frame : state) + layout->thread_frame);
    for (int steps = 0; address; steps++) {
        if (steps >= 2 * STACK_DEPTH_LIMIT ||
            BUFFER_COUNT(frames, struct python_frame) >= STACK_DEPTH_LIMIT)
            return false;
        uint8_t entry = layout->minor < 11
                            ? 1
                            : (uint8_t)process_read_word(process, address + layout->frame_entry);
        if (layout->minor >= 12 && entry >= PYTHON_OWNED_BY_C) {
            anchor_last(frames, address);
        } else {
            struct python_frame frame = {
                .code = process_read_word(process, address + layout->frame_code) &
                        ~(uint64_t)PYTHON_REFERENCE_FLAGS,
                .instruction = process_read_word(process, address + layout->frame_instruction),
            };
            buffer_append(frames, &frame, sizeof(frame));
        }
        if (layout->minor < 12 && entry && c_frame) {
            anchor_last(frames, c_frame);
            c_frame = process_read_word(process, c_frame + layout->c_frame_previous);
        }
        address = process_read_word(process, address + layout->frame_previous);
    }
    return true;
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
