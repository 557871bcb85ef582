#include "rank/launch/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "host/host.h"
#include "store/checksum.h"
#include "symbols/own_code.h"

#define ANCESTORS_SEARCHED 8

static int described_pid; /* 0 for this process */
static struct buffer described_environment;

static int own_pid(void)
{
    return described_pid ?: getpid();
}

void process_describe_another(int pid)
{
    described_pid = pid;
    if (pid)
        proc_read(&described_environment, pid, 0, "environ");
}

int process_described(void)
{
    return described_pid;
}

const char *process_variable(const char *name)
{
    const char *value =
        described_pid ? proc_find_variable(&described_environment, name) : secure_getenv(name);
    return value && *value ? value : NULL;
}

int process_number_variable(const char *name)
{
    uint64_t number;
    const char *value = process_variable(name);
    return value && !text_parse_number(value, RANK_LIMIT, &number) ? (int)number : -1;
}

static bool has_present_value(const struct buffer *environment, const char *name)
{
    const char *present = process_variable(name), *value = proc_find_variable(environment, name);
    return present && value && !strcmp(value, present);
}

int process_find_setter(const char *name)
{
    struct buffer environment = {0};
    int pid = proc_parent(own_pid()), setter = 0;
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 0; depth++, pid = proc_parent(pid)) {
        if (proc_read(&environment, pid, 0, "environ"))
            break;
        if (!has_present_value(&environment, name)) {
            setter = pid;
            break;
        }
    }
    buffer_free(&environment);
    return setter;
}

bool process_variable_precedes(const char *name, const char *later)
{
    struct buffer environment = {0};
    int setter = process_find_setter(later);
    bool precedes = setter && !proc_read(&environment, setter, 0, "environ") &&
                    has_present_value(&environment, name);
    buffer_free(&environment);
    return precedes;
}

void process_visit_ancestor(const char *program, process_argument_visitor *visit, void *context)
{
    struct buffer words = {0};
    int pid = proc_parent(own_pid());
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 1; depth++) {
        proc_read(&words, pid, 0, "cmdline");
        if (strstr(buffer_string(&words), program)) {
            const char *previous = "";
            for (const char *word = NULL; (word = proc_next_word(&words, word));) {
                visit(previous, word, context);
                previous = word;
            }
            break;
        }
        pid = proc_parent(pid);
    }
    buffer_free(&words);
}

uint64_t process_network_id(void)
{
    struct buffer text = {0};
    struct utsname names = {0};
    uname(&names);
    buffer_printf(&text, "%s%s", proc_boot_id().text, names.nodename);
    uint64_t id = checksum(text.data, text.size, proc_namespace("net"));
    buffer_free(&text);
    return id;
}

uint64_t process_parent_id(void)
{
    struct proc_stat stat;
    pid_t parent = proc_parent(own_pid());
    proc_stat(parent, 0, &stat);
    const int64_t facts[] = {parent, stat.started};
    return checksum(facts, sizeof(facts), host_describe().id);
}

int process_ancestor_below(int ancestor)
{
    int pid = own_pid();
    for (int depth = 0; depth < ANCESTORS_SEARCHED && proc_parent(pid) != ancestor; depth++)
        pid = proc_parent(pid);
    return pid;
}

int64_t process_age_of(int pid)
{
    struct proc_stat stat;
    return proc_stat(pid, 0, &stat) ? 0 : MAX(time_now(CLOCK_BOOTTIME) - stat.started, 0);
}

int64_t process_age(void)
{
    return process_age_of(own_pid());
}

/* Python's multiprocessing starts a worker with a command that says nothing about the job. */
static bool is_python_worker(const struct buffer *words)
{
    for (const char *word = NULL; (word = proc_next_word(words, word));)
        if (!strcmp(word, "--multiprocessing-fork"))
            return true;
    return false;
}

void process_describe_command(char *command, size_t size)
{
    static const char cut[] = "...";
    struct buffer words = {0}, line = {0};
    proc_read(&words, own_pid(), 0, "cmdline");
    if (is_python_worker(&words))
        proc_read(&words, proc_parent(own_pid()), 0, "cmdline");
    for (const char *word = NULL; (word = proc_next_word(&words, word));) {
        buffer_puts(&line, line.size ? " " : "");
        text_put_shell_word(&line, word);
    }
    if (snprintf(command, size, "%s", buffer_string(&line)) >= (int)size)
        memcpy(command + size - sizeof(cut), cut, sizeof(cut));
    buffer_free(&words);
    buffer_free(&line);
}

void process_find_own_code(char *own, size_t size)
{
    own_code_find(own, size, own_pid(),
                  secure_getenv(OWN_VARIABLE) ?: process_variable(OWN_VARIABLE));
}
