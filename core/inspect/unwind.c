#include "inspect/unwind.h"

#include <dwarf.h>
#include <stdlib.h>

/* A step that finds a caller. Every other outcome is an enum unwind_end. */
#define STEPPED (-1)

#define EXPRESSION_DEPTH 16

/* The rules of so many addresses are remembered. Each takes about a kilobyte. */
#define RULES_LIMIT 1024

/* A DWARF expression as it is worked out. */
struct expression {
    const struct process *process;
    const struct registers *registers;
    uint64_t frame_address; /* the caller's stack pointer, which DWARF calls the CFA */

    uint64_t stack[EXPRESSION_DEPTH];
    size_t depth;
    bool is_value; /* else the result is the address at which the value is saved */
    enum unwind_end fault;
};

static void push(struct expression *expression, uint64_t value)
{
    if (expression->depth < EXPRESSION_DEPTH)
        expression->stack[expression->depth++] = value;
    else
        expression->fault = UNWIND_NO_INFORMATION;
}

static uint64_t pop(struct expression *expression)
{
    if (expression->depth)
        return expression->stack[--expression->depth];
    expression->fault = UNWIND_NO_INFORMATION;
    return 0;
}

static uint64_t read_register(struct expression *expression, uint64_t number)
{
    if (registers_have(expression->registers, number))
        return expression->registers->values[number];
    expression->fault = UNWIND_NEEDS_REGISTERS;
    return 0;
}

static uint64_t read_memory(struct expression *expression, uint64_t address)
{
    uint64_t value = 0;
    if (!expression->fault && !process_read(expression->process, address, &value, sizeof(value)))
        expression->fault = UNWIND_CORRUPT;
    return value;
}

static uint64_t combine(struct expression *expression, uint8_t operation)
{
    uint64_t right = pop(expression), left = pop(expression);
    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_shl:
        return left << (right & 63);
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    default:
        expression->fault = UNWIND_NO_INFORMATION;
        return 0;
    }
}

/* These are the operations that compilers, linkers and glibc use in call frame information. */
static void apply(struct expression *expression, const Dwarf_Op *op)
{
    uint8_t atom = op->atom;
    expression->is_value = atom == DW_OP_stack_value || atom == DW_OP_regx;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        push(expression, (uint64_t)(atom - DW_OP_lit0));
    else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        push(expression, op->number);
    else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        push(expression, read_register(expression, (uint64_t)(atom - DW_OP_breg0)) + op->number);
    else if (atom == DW_OP_bregx)
        push(expression, read_register(expression, op->number) + op->number2);
    else if (atom == DW_OP_regx)
        push(expression, read_register(expression, op->number));
    else if (atom == DW_OP_call_frame_cfa)
        push(expression, expression->frame_address);
    else if (atom == DW_OP_plus_uconst)
        push(expression, pop(expression) + op->number);
    else if (atom == DW_OP_deref)
        push(expression, read_memory(expression, pop(expression)));
    else if (atom == DW_OP_drop)
        pop(expression);
    else if (atom != DW_OP_stack_value)
        push(expression, combine(expression, atom));
}

static uint64_t evaluate(struct expression *expression, const Dwarf_Op *ops, size_t count)
{
    expression->depth = 0;
    expression->fault = UNWIND_WHOLE;
    for (size_t i = 0; i < count && !expression->fault; i++)
        apply(expression, &ops[i]);
    return expression->fault ? 0 : pop(expression);
}

static bool is_popped(const struct expression *expression, uint64_t address)
{
    uint64_t stack_pointer = expression->registers->values[REGISTER_STACK];
    return stack_pointer == expression->process->stack_address && address < stack_pointer &&
           address < expression->frame_address;
}

/* Sets one of the caller's registers, or returns why it cannot. */
static int restore(struct expression *expression, Dwarf_Frame *rules, int number,
                   bool is_return_address, struct registers *caller)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(rules, number, room, &ops, &count))
        return UNWIND_NO_INFORMATION;
    /*
     * An undefined return address marks the outermost frame. libdw also calls rbx undefined in a
     * function that leaves it alone, so any other register without a rule is taken as unchanged.
     */
    if (!count && ops && is_return_address)
        return UNWIND_WHOLE;
    expression->fault = UNWIND_WHOLE;
    uint64_t value =
        count ? evaluate(expression, ops, count) : read_register(expression, (uint64_t)number);
    /* An epilogue's rules still place a register that it has popped, where no sample reaches. */
    if (count && !expression->is_value)
        value = is_popped(expression, value) ? read_register(expression, (uint64_t)number)
                                             : read_memory(expression, value);
    if (expression->fault)
        return (int)expression->fault;
    registers_set(caller, (size_t)number, value);
    return STEPPED;
}

static int step_by_rules(const struct process *process, Dwarf_Frame *rules,
                         struct registers *registers, bool *after_signal)
{
    Dwarf_Op *ops;
    size_t count;
    int return_column = dwarf_frame_info(rules, NULL, NULL, after_signal);
    if (return_column < 0 || return_column >= REGISTER_COUNT ||
        dwarf_frame_cfa(rules, &ops, &count) || !count)
        return UNWIND_NO_INFORMATION;

    struct registers callee = *registers, caller = {0};
#if defined(__x86_64__)
    registers_set(&callee, REGISTER_RETURN, registers->pc); /* the rules of the PLT read rip */
#endif
    struct expression expression = {.process = process, .registers = &callee};
    expression.frame_address = evaluate(&expression, ops, count);
    if (expression.fault)
        return (int)expression.fault;
    int result = restore(&expression, rules, return_column, true, &caller);
    for (int number = 0; number < REGISTER_COUNT; number++)
        if (number != return_column && number != REGISTER_STACK)
            restore(&expression, rules, number, false, &caller);
    registers_set(&caller, REGISTER_STACK, expression.frame_address);
    caller.pc = caller.values[return_column];
    *registers = caller;
    return result;
}

/*
 * For code that was generated at run time. Both machines keep the same pair at the frame pointer.
 */
static int step_by_frame_pointer(struct process *process, struct registers *registers)
{
    if (!registers_have(registers, REGISTER_FRAME))
        return UNWIND_NEEDS_REGISTERS;
    uint64_t frame = registers->values[REGISTER_FRAME], saved[2];
    if (frame < registers->values[REGISTER_STACK] ||
        !process_read(process, frame, saved, sizeof(saved)) ||
        !process_module(process, machine_plain_address(saved[1])))
        return UNWIND_NO_INFORMATION;
    *registers = (struct registers){.pc = saved[1]};
    registers_set(registers, REGISTER_FRAME, saved[0]);
    registers_set(registers, REGISTER_STACK, frame + sizeof(saved));
    return STEPPED;
}

/* The caller frees them. NULL if there are none. */
static Dwarf_Frame *find_rules(const struct native_frame *frame)
{
    const struct module *module = frame->module;
    if (!module || !module->object)
        return NULL;
    Dwarf_Frame *rules;
    uint64_t address = frame->pc - !frame->exact - module->bias;
    if (module->frames && !dwarf_cfi_addrframe(module->frames, address, &rules))
        return rules;
    Dwarf_CFI *debug_frames = dwarf_getcfi(object_dwarf(module->object));
    return debug_frames && !dwarf_cfi_addrframe(debug_frames, address, &rules) ? rules : NULL;
}

/* The same, but they are the process's, and last until the next call. */
static Dwarf_Frame *recall_rules(struct process *process, const struct native_frame *frame)
{
    if (process->rules.count >= RULES_LIMIT)
        process_forget_rules(process);
    uint64_t address = frame->pc - !frame->exact;
    size_t known = process->rules.count;
    struct unwind_rules *rules =
        TABLE_ADD(&process->rules, struct unwind_rules,
                  table_key(&address, sizeof(address), (uintptr_t)frame->module));
    if (process->rules.count > known)
        rules->frame = find_rules(frame);
    return rules ? rules->frame : NULL;
}

static int step(struct process *process, const struct native_frame *frame,
                struct registers *registers, bool *after_signal)
{
    *after_signal = false;
    if (frame->exact && !process_is_code(process, frame->pc)) {
        machine_undo_call(process, registers);
        return STEPPED;
    }
    /* Return addresses come again and again, and the instruction that is being run seldom does. */
    Dwarf_Frame *rules = frame->exact ? find_rules(frame) : recall_rules(process, frame);
    int result = rules ? step_by_rules(process, rules, registers, after_signal)
                       : step_by_frame_pointer(process, registers);
    if (frame->exact)
        free(rules);
    return result;
}

static uint64_t sum_kept(const struct registers *registers)
{
    uint64_t sum = 0;
    for (uint64_t left = registers->known & MACHINE_KEPT_REGISTERS; left; left &= left - 1)
        sum = sum * 1000003 + registers->values[__builtin_ctzll(left)];
    return sum;
}

enum unwind_end unwind(struct process *process, struct registers *registers, bool exact,
                       struct buffer *frames)
{
    while (BUFFER_COUNT(frames, struct native_frame) < STACK_DEPTH_LIMIT && !frames->failed) {
        struct native_frame frame = {
            .module = process_module(process, registers->pc - !exact),
            .pc = registers->pc,
            .stack_pointer = registers->values[REGISTER_STACK],
            .exact = exact,
            .kept_known = registers->known & MACHINE_KEPT_REGISTERS,
            .kept_sum = sum_kept(registers),
        };
        struct registers caller = *registers;
        buffer_append(frames, &frame, sizeof(frame));
        int result = step(process, &frame, &caller, &exact);
        if (result != STEPPED)
            return (enum unwind_end)result;
        caller.pc = machine_plain_address(caller.pc);
        /* A signal's handler may have a stack of its own, and the signal may be of a bad jump. */
        if (!exact && (caller.values[REGISTER_STACK] < frame.stack_pointer ||
                       !process_is_code(process, caller.pc - 1)))
            return UNWIND_CORRUPT;
        *registers = caller;
    }
    return UNWIND_TOO_DEEP;
}

struct code_address native_frame_address(const struct native_frame *frame)
{
    const struct module *module = frame->module;
    return (struct code_address){
        .object = module ? module->code.path : "",
        .build_id = module && module->object ? module->object->binary.build_id : "",
        .offset = frame->pc - (module ? module->bias : 0),
        .exact = frame->exact,
    };
}

uint64_t unwind_return_offset(const struct native_frame *frame)
{
    uint64_t offset = sizeof(uint64_t);
    Dwarf_Frame *rules = find_rules(frame);
    Dwarf_Op room[3], *base, *place;
    size_t base_count, count;
    if (rules && !dwarf_frame_cfa(rules, &base, &base_count) && base_count == 1 &&
        base->atom == DW_OP_bregx && base->number == REGISTER_FRAME &&
        !dwarf_frame_register(rules, REGISTER_RETURN, room, &place, &count) && count == 2 &&
        place[0].atom == DW_OP_call_frame_cfa && place[1].atom == DW_OP_plus_uconst)
        offset = base->number2 + place[1].number;
    free(rules);
    return offset;
}
