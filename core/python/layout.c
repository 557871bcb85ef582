#include "python/layout.h"

#include <string.h>

#define FIRST_MINOR 9
#define FIRST_PUBLISHING_MINOR 13
#define LAST_MINOR 15

/* These are offsetof() in each version's own headers. */
static const struct python_layout fixed[] = {
    {.minor = 9,
     .runtime_interpreters = 32,
     .gil = 352,
     .interpreter_threads = 8,
     .thread_next = 8,
     .thread_id = 176,
     .thread_frame = 24,
     .frame_previous = 24,
     .frame_code = 32,
     .frame_instruction = 104,
     .frame_locals = 360,
     .code_file = 104,
     .code_name = 112,
     .code_first_line = 40,
     .code_lines = 120,
     .ascii_data = 48,
     .unicode_data = 72},
    {.minor = 10,
     .runtime_interpreters = 32,
     .gil = 352,
     .interpreter_threads = 8,
     .thread_next = 8,
     .thread_id = 176,
     .thread_frame = 24,
     .thread_c_frame = 48,
     .c_frame_previous = 8,
     .frame_previous = 24,
     .frame_code = 32,
     .frame_instruction = 96,
     .frame_locals = 352,
     .code_file = 104,
     .code_name = 112,
     .code_first_line = 40,
     .code_lines = 120,
     .ascii_data = 48,
     .unicode_data = 72},
    {.minor = 11,
     .runtime_interpreters = 40,
     .gil = 360,
     .interpreter_threads = 16,
     .thread_next = 8,
     .thread_id = 160,
     .thread_frame = 8,
     .thread_c_frame = 56,
     .c_frame_previous = 16,
     .frame_previous = 48,
     .frame_code = 32,
     .frame_instruction = 56,
     .frame_locals = 72,
     .frame_entry = 68,
     .code_file = 112,
     .code_name = 120,
     .code_first_line = 72,
     .code_lines = 136,
     .code_instructions = 184,
     .ascii_data = 48,
     .unicode_data = 72},
    {.minor = 12,
     .runtime_interpreters = 40,
     .gil = 384,
     .interpreter_threads = 72,
     .thread_next = 8,
     .thread_id = 144,
     .thread_frame = 0,
     .thread_c_frame = 56,
     .c_frame_previous = 8,
     .frame_previous = 8,
     .frame_code = 0,
     .frame_instruction = 56,
     .frame_locals = 72,
     .frame_entry = 70,
     .code_file = 112,
     .code_name = 120,
     .code_first_line = 68,
     .code_lines = 136,
     .code_instructions = 192,
     .ascii_data = 40,
     .unicode_data = 56},
};

/*
 * Later versions begin _PyRuntime with _Py_DebugOffsets: 64-bit offsets in one section for each
 * structure. Sections grow from version to version, so these are the words at which they start.
 */
static const struct sections {
    size_t gil_holder, thread, thread_id, frame, code;
} published[] = {{18, 19, 25, 28, 34}, {19, 22, 28, 31, 39}, {19, 22, 31, 39, 47}};

#define GIL_HOLDER 8

static bool read_published(struct python_layout *layout, const uint64_t *words)
{
    if (memcmp(words, "xdebugpy", 8))
        return false;
    bool free_threaded = words[2];
    const struct sections *at = &published[layout->minor - FIRST_PUBLISHING_MINOR];
    const uint64_t *thread = words + at->thread, *frame = words + at->frame;
    const uint64_t *code = words + at->code;
    *layout = (struct python_layout){
        .minor = layout->minor,
        .runtime = layout->runtime,
        .runtime_interpreters = words[5],
        .gil = words[at->gil_holder] - GIL_HOLDER,
        .interpreter_next = words[8],
        .interpreter_threads = words[9],
        .thread_next = thread[2],
        .thread_frame = thread[4],
        .thread_id = words[at->thread_id],
        .frame_previous = frame[1],
        .frame_code = frame[2],
        .frame_instruction = frame[3],
        .frame_locals = frame[4],
        .frame_entry = frame[5],
        .code_file = code[1],
        .code_name = code[2],
        .code_lines = code[4],
        .code_first_line = code[5],
        .code_instructions = code[9],
        .code_copies = layout->minor >= 14 ? code[10] : 0,
        .ascii_data = 40,
        .unicode_data = 56,
        .object_shift = free_threaded ? 16 : 0,
        .string_state_shift = free_threaded && layout->minor >= 14 ? 6 : 0,
    };
    return true;
}

bool python_layout_fill(struct python_layout *layout, int minor, uint64_t runtime,
                        const uint64_t words[PYTHON_PUBLISHED_WORDS])
{
    if (minor < FIRST_MINOR || minor > LAST_MINOR)
        return false;
    *layout = minor < FIRST_PUBLISHING_MINOR ? fixed[minor - FIRST_MINOR]
                                             : (struct python_layout){.minor = minor};
    layout->runtime = runtime;
    if (minor >= FIRST_PUBLISHING_MINOR && !read_published(layout, words))
        return false;
    /* It is not published, but has always been four words before the pthread_t. */
    layout->thread_exceptions = layout->thread_id - (minor < 11 ? 4 : 5) * sizeof(uint64_t);
    return true;
}
