#include "inspect/instructions.h"

#include <stdlib.h>

#if defined(__x86_64__)

#define FUNCTION_SIZE_LIMIT (1 << 20)
#define PROLOGUE_SIZE 96

/* Jumps are followed through so many functions, if those are no larger than this. */
#define JUMP_DEPTH 3
#define JUMPING_FUNCTION_SIZE (16 << 10)

/* In a larger one, a jump by a register is more likely a switch than a call. */
#define FORWARDING_FUNCTION_SIZE 512

/* The compiler keeps the stack aligned for a call with up to so much, and gives it back after. */
#define PADDING 16

#define PROBED_PAGE 4096

/* An opcode, and the ModRM bytes of three operations with a constant. */
enum {
    PUSH = 0x50,
    ADD_TO_RSP = 0xc4,
    AND_RSP = 0xe4,
    SUB_FROM_RSP = 0xec,
};

#define STARTS(code, literal) (!memcmp(code, literal, sizeof(literal) - 1))

/* Zeros follow the code, so that a pattern can be tried at each of its bytes. */
static uint8_t *read_code(const struct process *process, uint64_t start, size_t size)
{
    uint8_t *code = calloc(1, size + PROLOGUE_SIZE);
    if (code && process_read(process, start, code, size))
        return code;
    free(code);
    return NULL;
}

static uint64_t displacement(const uint8_t *code)
{
    int32_t value;
    memcpy(&value, code, sizeof(value));
    return (uint64_t)(int64_t)value;
}

/* "sub %reg,%rsp", or "mov %reg,%rsp" from other than rbp. */
static bool grows_frame(const uint8_t *code)
{
    return (code[0] | 4) == 0x4c && (code[2] & 0xc7) == 0xc4 &&
           (code[1] == 0x29 || (code[1] == 0x89 && !STARTS(code, "\x48\x89\xec")));
}

/* The N of an instruction such as "sub $N,%rsp", which has a short and a long form; or 0. */
static int64_t operand_of(const uint8_t *code, uint8_t mod_rm)
{
    if (code[0] != 0x48 || code[2] != mod_rm)
        return 0;
    return code[1] == 0x83   ? (int8_t)code[3]
           : code[1] == 0x81 ? (int64_t)displacement(code + 3)
                             : 0;
}

/*
 * After "mov %rsp,%rbp" come pushes, perhaps "and $-N,%rsp", and "sub $N,%rsp", with other code
 * among them. With -fstack-clash-protection a large frame is made page by page, in a row or in a
 * loop that runs until the stack pointer reaches r11.
 */
static void measure_prologue(const uint8_t *at, const uint8_t *end, struct frame_shape *shape)
{
    for (; at < end && at[at[0] == 0x41] >> 3 == PUSH >> 3; at += 1 + (at[0] == 0x41))
        shape->size += sizeof(uint64_t);
    int64_t loop = 0;
    for (end = MIN(end, at + PROLOGUE_SIZE); at < end; at++) {
        int64_t room = operand_of(at, SUB_FROM_RSP) ?: -operand_of(at, ADD_TO_RSP);
        if (operand_of(at, AND_RSP) < 0)
            shape->alignment = (uint64_t)-operand_of(at, AND_RSP);
        else if (STARTS(at, "\x40\xb4\x00")) /* "mov $0,%spl" */
            shape->alignment = 256;
        else if (STARTS(at, "\x4c\x8d\x9c\x24") && STARTS(at + 8, "\x48\x81\xec"))
            loop = -(int64_t)displacement(at + 4);
        else if (STARTS(at, "\x49\x81\xeb"))
            loop = (int64_t)displacement(at + 3);
        else if (room > PADDING)
            shape->size += (uint64_t)(loop > 0 ? loop : room);
        if (room && room != PROBED_PAGE)
            return;
        loop = room ? 0 : loop;
    }
}

struct frame_shape instructions_frame_shape(const struct process *process,
                                            struct code_range function, uint64_t pc)
{
    size_t size = function.end - function.start;
    uint8_t *code =
        size && size <= FUNCTION_SIZE_LIMIT ? read_code(process, function.start, size) : NULL;
    const uint8_t *end = code ? code + MIN(pc - function.start, size) : NULL;
    const uint8_t *prologue = code ? memmem(code, (size_t)(end - code), "\x48\x89\xe5", 3) : NULL;
    /* The cold part of a function is listed apart from it, and has no prologue. */
    struct frame_shape shape = {.grows = !prologue};
    if (prologue)
        measure_prologue(prologue + 3, end, &shape);
    for (size_t i = 0; i < size && !shape.grows; i++)
        shape.grows = grows_frame(code + i);
    free(code);
    return shape;
}

/* An entry of the PLT is "jmp *SLOT(%rip)", perhaps after "endbr64" and with the prefix "bnd". */
static uint64_t follow_stub(const struct process *process, uint64_t address)
{
    uint8_t code[12];
    if (!process_read(process, address, code, sizeof(code)))
        return address;
    size_t at = STARTS(code, "\xf3\x0f\x1e\xfa") ? 4 : 0;
    at += code[at] == 0xf2;
    return STARTS(code + at, "\xff\x25")
               ? process_read_word(process, address + at + 6 + displacement(code + at + 2))
               : address;
}

/* Where a jump at `address` leads, or 0. */
static uint64_t jump_target(const struct process *process, const uint8_t *code, uint64_t address)
{
    if (code[0] == 0xe9)
        return address + 5 + displacement(code + 1);
    if (code[0] == 0x0f && code[1] >> 4 == 8)
        return address + 6 + displacement(code + 2);
    if (code[0] == 0xeb)
        return address + 2 + (uint64_t)(int8_t)code[1];
    return STARTS(code, "\xff\x25")
               ? process_read_word(process, address + 6 + displacement(code + 2))
               : 0;
}

/* `entry` is where a call or a jump has led. */
static enum call_target follow(struct process *process, uint64_t entry, struct code_range function,
                               int depth)
{
    if (!process_is_code(process, entry))
        return TARGET_NO_CALL;
    entry = follow_stub(process, entry);
    if (code_range_has(function, entry))
        return TARGET_FUNCTION;
    struct code_range other = process_function(process, entry);
    size_t size = other.end - other.start;
    if (!size || !function.end)
        return TARGET_UNKNOWN;
    uint8_t *code = depth < JUMP_DEPTH && entry == other.start && size <= JUMPING_FUNCTION_SIZE
                        ? read_code(process, entry, size)
                        : NULL;
    enum call_target best = TARGET_OTHER;
    for (size_t i = 0; code && i < size && best != TARGET_FUNCTION; i++) {
        uint64_t next = jump_target(process, code + i, entry + i);
        bool by_register = code[i] == 0xff && (code[i + 1] >> 3 & 7) == 4 && !next;
        enum call_target found = by_register && size <= FORWARDING_FUNCTION_SIZE ? TARGET_UNKNOWN
                                 : next && !code_range_has(other, next)
                                     ? follow(process, next, function, depth + 1)
                                     : TARGET_OTHER;
        best = MAX(best, found);
    }
    free(code);
    return best;
}

/* Of "call *OPERAND", which is ff and a ModRM byte whose middle is 2; or 0 for other code. */
static size_t indirect_call_size(const uint8_t *code)
{
    int mode = code[1] >> 6, base = code[1] & 7;
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
        return 0;
    bool has_index = mode != 3 && base == 4;
    bool has_no_base = mode == 0 && (has_index ? code[2] & 7 : base) == 5;
    return 2u + has_index + (mode == 2 || has_no_base ? 4 : mode == 1);
}

enum call_target instructions_call_target(struct process *process, uint64_t return_address,
                                          struct code_range function)
{
    uint8_t code[16];
    const uint8_t *end = code + 7;
    if (!process_read(process, return_address - 7, code, sizeof(code)))
        return TARGET_NO_CALL;
    /* A signal's handler returns to "mov $SYS_rt_sigreturn,%rax; syscall". */
    if (STARTS(end, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"))
        return TARGET_UNKNOWN;

    uint64_t target = return_address + displacement(end - 4);
    enum call_target found = end[-5] == 0xe8 ? follow(process, target, function, 0)
                             : STARTS(end - 6, "\xff\x15")
                                 ? follow(process, process_read_word(process, target), function, 0)
                                 : TARGET_NO_CALL;
    for (size_t size = 2; !found && size <= 7; size++)
        if (indirect_call_size(end - size) == size)
            found = TARGET_UNKNOWN;
    return found;
}

#elif defined(__aarch64__)

/* GCC describes a frame by its frame pointer only if it grows. */
struct frame_shape instructions_frame_shape(const struct process *process,
                                            struct code_range function, uint64_t pc)
{
    (void)process, (void)function, (void)pc;
    return (struct frame_shape){.grows = true};
}

/*
 * Stubs and jumps are not followed here, so a call of another function may still lead to this one.
 */
enum call_target instructions_call_target(struct process *process, uint64_t return_address,
                                          struct code_range function)
{
    uint32_t code;
    uint64_t address = return_address - sizeof(code);
    if (!process_read(process, address, &code, sizeof(code)))
        return TARGET_NO_CALL;
    bool is_bl = code >> 26 == 0x25, is_blr = (code & 0xfefff000) == 0xd63f0000;
    if (is_bl && code_range_has(function, address + (uint64_t)((int32_t)(code << 6) >> 4)))
        return TARGET_FUNCTION;
    return is_bl || is_blr ? TARGET_UNKNOWN : TARGET_NO_CALL;
}

#endif
