#include "sampling/code.h"

#include <fnmatch.h>

struct entry_number {
    uint64_t key;
    uint32_t number; /* plus one; 0 for Python's frames that have no source */
};

/* Shell patterns. A file of NULL is native code, and a function of NULL any. */
static const struct trait_rule {
    enum code_trait trait;
    const char *file, *function;
} trait_rules[] = {
    {TRAIT_LOADER, "*/torch/utils/data/*", "[!<]*"}, /* but not <module>, which imports it */
    {TRAIT_LOADER_WORKER, "*/torch/utils/data/_utils/worker.py", "_worker_loop"},
    {TRAIT_LOADER_FETCH, "*/torch/utils/data/_utils/fetch.py", NULL},
    {TRAIT_FORK_START, "*/multiprocessing/process.py", "_bootstrap"},
    {TRAIT_IDLE_LOOP, NULL, "blas_thread_server"},
    {TRAIT_COLLECTOR, NULL, "gc_collect*"},
    {TRAIT_COLLECTOR, NULL, "_PyGC_Collect*"},
    {TRAIT_DEVICE_WAIT, NULL, "cu*Synchronize*"},
    {TRAIT_DEVICE_WAIT, NULL, "hip*Synchronize*"},
    {TRAIT_DEVICE_WAIT, NULL, "cudaMemcpy*"},
    {TRAIT_DEVICE_WAIT, NULL, "hipMemcpy*"},
};

static uint32_t traits_of(const struct snapshot *named, const struct stack_frame *frame)
{
    bool is_python = frame->flags & FRAME_PYTHON, is_users = frame->owner == CODE_USER;
    bool is_work = is_users || frame->owner == CODE_PACKAGE || frame->owner == CODE_INTERPRETER;
    uint32_t traits = (is_users ? TRAIT_USER : 0) | (is_work ? TRAIT_WORK : 0);
    traits |= is_python ? TRAIT_PYTHON : frame->owner == CODE_INTERPRETER ? TRAIT_INTERPRETER : 0;
    for (const struct trait_rule *rule = trait_rules; rule < trait_rules + COUNT_OF(trait_rules);
         rule++)
        if ((rule->file ? is_python && !fnmatch(rule->file, snapshot_text(named, frame->file), 0)
                        : !is_python && !is_users) &&
            (!rule->function || !fnmatch(rule->function, snapshot_text(named, frame->function), 0)))
            traits |= rule->trait;
    return traits;
}

static uint64_t mix_text(const struct snapshot *named, uint32_t text, uint64_t seed)
{
    const char *string = snapshot_text(named, text);
    return table_key(string, strlen(string), seed);
}

/* Gives the entry the frames that were added since there were `known`. */
static void take_frames(struct sampled_code *code, struct code_entry *entry, uint32_t known)
{
    const struct snapshot *named = &code->named;
    entry->first_frame = known + 1;
    entry->frames = snapshot_count(named, SNAPSHOT_FRAMES) - known;
    for (uint32_t i = 0; i < entry->frames; i++) {
        struct stack_frame *frame =
            &SNAPSHOT_ROWS(named, SNAPSHOT_FRAMES, struct stack_frame)[known + i];
        /* A name or a line says all, and without an offset there are far fewer frames. */
        if (frame->function || frame->line || !frame->object)
            frame->offset = 0;
        frame->flags &= (uint16_t)~FRAME_EXACT;
        uint64_t place = frame->offset + frame->line;
        uint64_t key = table_key(&place, sizeof(place), entry->identity);
        key = mix_text(named, frame->function, mix_text(named, frame->file, key));
        entry->identity = mix_text(named, frame->object, key);
        entry->traits |= traits_of(named, frame);
    }
}

static uint32_t add_entry(struct sampled_code *code, const struct code_entry *entry)
{
    return buffer_append(&code->entries, entry, sizeof(*entry))
               ? (uint32_t)BUFFER_COUNT(&code->entries, struct code_entry)
               : 0;
}

static uint32_t add_python(struct sampled_code *code, const struct inspection *inspection,
                           const struct python_frame *frame)
{
    struct python_position position = {0};
    struct code_entry entry = {0};
    uint32_t known = snapshot_count(&code->named, SNAPSHOT_FRAMES);
    if (python_frame_position(&inspection->python, &inspection->process, frame, &position))
        names_put_python(&code->naming.names, buffer_string(&position.file), position.line,
                         buffer_string(&position.function), &code->named);
    take_frames(code, &entry, known);
    buffer_free(&position.file);
    buffer_free(&position.function);
    return entry.frames ? add_entry(code, &entry) : 0;
}

/* Where there are no lines, a function's start stands for all of it, and is named only once. */
static uint32_t add_native(struct sampled_code *code, struct process *process,
                           const struct native_frame *frame)
{
    struct code_entry entry = {
        .address = native_frame_address(frame),
        .object = frame->module ? frame->module->object : NULL,
    };
    enum code_owner owner = frame->module ? frame->module->owner : CODE_UNKNOWN;
    if (entry.object &&
        ((owner != CODE_USER && owner != CODE_PACKAGE) || !object_dwarf(entry.object))) {
        uint64_t start = process_function(process, frame->pc - !frame->exact).start;
        if (start) {
            entry.address.offset = start - frame->module->bias;
            entry.address.exact = true;
        }
    }
    return add_entry(code, &entry);
}

/* A binary's code is the same in every process, and Python's is not. */
static uint64_t key_at(const struct view_cursor *at, pid_t pid)
{
    if (at->python)
        return table_key((uint64_t[]){at->python->code, at->python->instruction},
                         2 * sizeof(uint64_t), (uint64_t)pid);
    const struct module *module = at->native->module;
    uint64_t offset = module ? at->native->pc - !at->native->exact - module->bias : 0;
    return table_key(&offset, sizeof(offset), module ? module->code.inode : 0);
}

uint32_t sampled_code_add_view(struct sampled_code *code, struct inspection *inspection,
                               const struct thread_view *view, struct buffer *numbers)
{
    uint32_t traits = 0;
    for (struct view_cursor at = {0}; thread_view_next_frame(view, &at);) {
        size_t known = code->index.count;
        struct entry_number *found =
            TABLE_ADD(&code->index, struct entry_number, key_at(&at, inspection->process.pid));
        if (code->index.count > known)
            found->number = at.python ? add_python(code, inspection, at.python)
                                      : add_native(code, &inspection->process, at.native);
        if (!found || !found->number)
            continue;
        uint32_t number = found->number - 1;
        buffer_append(numbers, &number, sizeof(number));
        traits |= at.python ? sampled_code_entry(code, number)->traits : 0;
    }
    return traits;
}

void sampled_code_name(struct sampled_code *code)
{
    struct code_entry *entries = BUFFER_ITEMS(&code->entries, struct code_entry);
    for (; code->named_entries < BUFFER_COUNT(&code->entries, struct code_entry);
         code->named_entries++) {
        struct code_entry *entry = &entries[code->named_entries];
        if (entry->frames)
            continue;
        if (entry->object && naming_lacks(&code->naming, &entry->address))
            names_learn(&code->naming.names, &entry->address, entry->object);
        uint32_t known = snapshot_count(&code->named, SNAPSHOT_FRAMES);
        names_put_frames(&code->naming.names, &entry->address, &code->named);
        take_frames(code, entry, known);
    }
    naming_share(&code->naming);
}

void sampled_code_clear(struct sampled_code *code)
{
    snapshot_free(&code->named);
    buffer_free(&code->entries);
    table_free(&code->index);
    code->named_entries = 0;
}

void sampled_code_close(struct sampled_code *code)
{
    sampled_code_clear(code);
    naming_close(&code->naming);
}
