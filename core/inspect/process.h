/* Another process, seen from outside: its threads, its memory, and the binaries loaded in it. */
#pragma once

#include "inspect/binaries.h"
#include "store/stack_rows.h"

/* A binary as it is loaded. */
struct module {
    struct mapping code;   /* its executable mapping, whose path is the module's own */
    struct object *object; /* NULL if it cannot be read */
    uint64_t bias;         /* what is added to the binary's addresses */
    Dwarf_CFI *frames;     /* its .eh_frame, or NULL */
    Elf_Data *index;       /* its .eh_frame_hdr, or NULL */
    uint64_t index_address;
    enum code_owner owner; /* as its path tells */
};

struct process_thread {
    pid_t tid;
    pid_t own_tid; /* as the process knows it, which differs in a container */
    pid_t tracer;
    char name[64];
    bool is_rankfs; /* by its name */
    char state;     /* as in struct proc_stat */
    int64_t processor_time;
    int64_t kernel_time; /* how much of that was in the kernel */
    uint64_t blocked_signals;
};

/* How to find the caller from one address. Decoding that takes far longer than following it. */
struct unwind_rules {
    uint64_t key;
    Dwarf_Frame *frame; /* NULL if there are none */
};

/* Set `pid` and `binaries`, which may be NULL, and zero the rest. */
struct process {
    pid_t pid;
    const struct binaries *binaries;
    struct buffer threads; /* of struct process_thread, the main one first */
    bool has_more_threads; /* than STACK_THREAD_LIMIT */

    struct maps maps;
    int64_t maps_time;     /* when they were read, on the monotonic clock */
    uint64_t maps_size;    /* that of the address space then */
    bool has_io_uring;     /* or may have */
    struct buffer modules; /* of struct module *: those that have been asked for */
    struct table rules;    /* of struct unwind_rules */

    /* A copy of the top of one thread's stack, which reads of those addresses come from. */
    uint64_t stack_address;
    struct buffer stack;
};

/* Reads its threads and mappings anew, and fails as process_check does. */
int process_update(struct process *process);

/* Fails with -ESRCH if it is ending, and -EPERM or -EACCES if its memory may not be read. */
int process_check(const struct process *process);

void process_forget_rules(struct process *process);
void process_close(struct process *process);

/* Reads one thread anew. Returns false, and changes nothing, if it has ended. */
bool process_describe_thread(const struct process *process, pid_t tid,
                             struct process_thread *thread);

/* Whether the process has a thread of rankfs's, and so is a rank itself. */
bool process_is_rank(pid_t pid);

/* Both give NULL if there is none. */
const struct process_thread *process_thread_at(const struct process *process, size_t index);
const struct process_thread *process_find_thread(const struct process *process, pid_t own_tid);

/* The processor time that a thread has used until now. */
int64_t process_thread_time(const struct process *process, pid_t tid);

/* Whether all `size` bytes could be read. The first passes over the copy of the stack. */
bool process_read_live(const struct process *process, uint64_t address, void *data, size_t size);
bool process_read(const struct process *process, uint64_t address, void *data, size_t size);

/* 0 if it cannot be read. */
uint64_t process_read_word(const struct process *process, uint64_t address);

/* Reads as much of a string as there is and as fits. */
void process_read_string(const struct process *process, uint64_t address, char *text, size_t size);

/* Copies the top of the stack, so that it can be unwound while its thread runs on. */
void process_copy_stack(struct process *process, uint64_t stack_pointer);

/* The same with a copy that was made elsewhere. */
void process_set_stack(struct process *process, uint64_t address, const void *data, size_t size);

bool process_is_code(const struct process *process, uint64_t address);

/* The module whose code is at `address`, or NULL if no binary's is. */
struct module *process_module(struct process *process, uint64_t address);

struct code_range {
    uint64_t start, end;
};

static inline bool code_range_has(struct code_range range, uint64_t address)
{
    return range.start <= address && address < range.end;
}

/* The function that holds `address`, also in a stripped binary; or zeros. */
struct code_range process_function(struct process *process, uint64_t address);

/* The name of the global variable that holds `address`, or NULL. */
const char *process_variable(struct process *process, uint64_t address);

/* The address of a symbol in a binary that has `library` in its path, or 0. */
uint64_t process_find_symbol(struct process *process, const char *library, const char *name);
