#include "inspect/frame_search.h"

#include "inspect/instructions.h"
#include "symbols/owner.h"

/* Limits on the search for a frame pointer: the bytes read, and the stacks that are tried out. */
#define SEARCH_SIZE_LIMIT (256 << 20)
#define SEARCH_TRIAL_LIMIT 256

/* A frame that does not grow is larger than its prologue says only by arguments and padding. */
#define ARGUMENTS_SIZE 96

/* Padding of up to so much is too little to hold the remains of another frame's call. */
#define SMALL_ALIGNMENT 32

enum caller_kind {
    CALLED_BY_NAME,
    CALLED_BY_POINTER,
    CALLED_BY_LIBC, /* which starts every thread by a pointer, so there is always such a pair */
    CALLER_KINDS,
};

struct frame_search {
    struct process *process;
    struct buffer *frames;
    size_t depth; /* of the frame */
    struct native_frame frame;
    struct registers registers;
    struct code_range function;
    struct frame_shape shape;
    uint64_t end; /* of the stack */
    int trials;

    /* The pairs that count. Only the best kind that has any matters. */
    struct {
        uint64_t lowest;
        int count;
    } found[2][CALLER_KINDS]; /* first those whose frames hold the stack pointer */
    bool has_found;
    bool may_recurse; /* by a pointer, which looks just like the remains of a call that it made */
};

static const struct native_frame *frame_at(const struct frame_search *search, size_t depth)
{
    return depth < BUFFER_COUNT(search->frames, struct native_frame)
               ? &BUFFER_ITEMS(search->frames, struct native_frame)[depth]
               : NULL;
}

static enum unwind_end follow_from(struct frame_search *search, uint64_t pointer)
{
    struct registers registers = search->registers;
    if (pointer)
        registers_set(&registers, REGISTER_FRAME, pointer);
    search->frames->size = search->depth * sizeof(struct native_frame);
    return unwind(search->process, &registers, search->frame.exact, search->frames);
}

/* What is left of earlier calls leads into the live frames too, by one of these. */
enum junction {
    JUNCTION_NONE,
    JUNCTION_SELF,  /* the function itself, as if it had called itself */
    JUNCTION_WRONG, /* a call that fits the function, and not the frame that seems to come from it
                     */
};

static enum junction find_junction(const struct frame_search *search)
{
    enum junction found = JUNCTION_NONE;
    const struct native_frame *frame, *caller;
    for (size_t i = search->depth + 1; (caller = frame_at(search, i + 1)); i++) {
        frame = caller - 1;
        struct code_range callee = process_function(search->process, frame->pc - !frame->exact);
        if (callee.end && callee.start == search->function.start)
            found = JUNCTION_SELF;
        else if (!caller->exact &&
                 instructions_call_target(search->process, caller->pc, callee) == TARGET_OTHER &&
                 instructions_call_target(search->process, caller->pc, search->function) !=
                     TARGET_OTHER)
            return JUNCTION_WRONG;
    }
    return found;
}

/* Code that is not optimised keeps what alloca returned, which is the stack's top, in its frame. */
static bool holds_stack_pointer(const struct frame_search *search, uint64_t pointer)
{
    uint64_t words[512], size = MIN(search->shape.size + 2 * sizeof(*words), sizeof(words));
    if (!search->shape.grows || !process_read(search->process, pointer - size, words, size))
        return false;
    for (size_t i = 0; i < size / sizeof(*words); i++)
        if (words[i] - search->frame.stack_pointer <= SMALL_ALIGNMENT)
            return true;
    return false;
}

/* Returns whether this is surely the frame pointer. If it only may be, it is noted as found. */
static bool try_frame_pointer(struct frame_search *search, uint64_t pointer,
                              uint64_t return_address)
{
    const struct frame_shape *shape = &search->shape;
    uint64_t excess = pointer - search->frame.stack_pointer - shape->size;
    bool is_fixed = !shape->grows && shape->alignment <= SMALL_ALIGNMENT;
    bool fits = shape->grows || excess <= shape->alignment + ARGUMENTS_SIZE;
    if (!fits && search->has_found)
        return false;
    enum call_target call =
        instructions_call_target(search->process, return_address, search->function);
    bool is_exact = is_fixed && !excess;
    if (call < (is_exact ? TARGET_OTHER : fits ? TARGET_UNKNOWN : TARGET_FUNCTION))
        return false;

    search->trials++;
    bool holds = holds_stack_pointer(search, pointer),
         is_likely = (is_fixed && fits) || holds || call == TARGET_FUNCTION;
    enum unwind_end end = follow_from(search, pointer);
    const struct native_frame *caller = frame_at(search, search->depth + 1);
    bool is_whole = end == UNWIND_WHOLE || end == UNWIND_TOO_DEEP;
    if (!caller || end == UNWIND_CORRUPT || !(is_whole || is_likely))
        return false;
    if (end == UNWIND_WHOLE)
        search->end =
            frame_at(search, BUFFER_COUNT(search->frames, struct native_frame) - 1)->stack_pointer;
    if (is_exact)
        return true;
    enum junction junction = find_junction(search);
    search->may_recurse |= junction == JUNCTION_SELF && !is_likely;
    if (junction == JUNCTION_WRONG || (junction == JUNCTION_SELF && !is_likely))
        return false;

    bool in_libc = caller->module && owner_of_object(caller->module->code.path) == CODE_SYSTEM;
    enum caller_kind kind = call == TARGET_FUNCTION ? CALLED_BY_NAME
                            : in_libc               ? CALLED_BY_LIBC
                                                    : CALLED_BY_POINTER;
    if (!search->found[!holds][kind].count++)
        search->found[!holds][kind].lowest = pointer;
    search->has_found = true;
    return is_fixed;
}

static uint64_t choose_found(const struct frame_search *search)
{
    for (int weak = 0; weak < 2; weak++) {
        for (int kind = 0; kind < CALLER_KINDS; kind++) {
            int count = search->found[weak][kind].count;
            bool is_doubtful =
                count > 1 || (weak && kind == CALLED_BY_POINTER && search->may_recurse);
            if (count)
                return is_doubtful && kind != CALLED_BY_LIBC ? 0 : search->found[weak][kind].lowest;
        }
    }
    return 0;
}

/* 0 if there is none, or there are several that it may be. */
static uint64_t find_frame_pointer(struct frame_search *search)
{
    struct process *process = search->process;
    uint64_t words[4096], start = search->frame.stack_pointer + search->shape.size;
    const struct mapping *stack = maps_find(&process->maps, start);
    search->end = stack ? MIN(stack->end, start + SEARCH_SIZE_LIMIT) : start;
    uint64_t offset = unwind_return_offset(&search->frame);
    for (uint64_t at = start + offset; at < search->end; at += sizeof(words)) {
        size_t count = MIN(search->end - at, sizeof(words)) / sizeof(*words);
        if (!process_read(process, at, words, count * sizeof(*words)))
            break;
        for (size_t i = 0; i < count && at + i * sizeof(*words) < search->end; i++) {
            uint64_t word = machine_plain_address(words[i]),
                     pointer = at + i * sizeof(word) - offset;
            if (word && process_is_code(process, word) && try_frame_pointer(search, pointer, word))
                return pointer;
            if (search->trials == SEARCH_TRIAL_LIMIT)
                return 0;
        }
    }
    return choose_found(search);
}

enum unwind_end frame_search_continue(struct process *process, const struct registers *registers,
                                      struct buffer *frames)
{
    if (frames->failed || registers_have(registers, REGISTER_FRAME))
        return UNWIND_NEEDS_REGISTERS;
    struct frame_search search = {
        .process = process,
        .frames = frames,
        .depth = BUFFER_COUNT(frames, struct native_frame) - 1,
        .registers = *registers,
    };
    search.frame = *frame_at(&search, search.depth);
    search.function = process_function(process, search.frame.pc - !search.frame.exact);
    search.shape = instructions_frame_shape(process, search.function, search.frame.pc);
    return follow_from(&search, find_frame_pointer(&search));
}
