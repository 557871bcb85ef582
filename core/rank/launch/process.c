#include "rank/launch/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "store/checksum.h"

#define ANCESTORS_SEARCHED 8
#define PROC_FILE_LIMIT (1 << 20)

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_START_TIME = 22,
};

static int described_pid; /* 0 for this process */

/* Replaces `text` with what can be read of the file. A NUL follows it. */
static void read_file(const char *path, struct buffer *text)
{
    text->size = 0;
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    if (fd >= 0)
        file_read_rest(fd, 0, PROC_FILE_LIMIT, text);
    file_close(&fd);
    buffer_string(text);
    if (text->failed)
        buffer_free(text);
}

static void read_process_file(int pid, const char *name, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    read_file(path, text);
}

/* The files cmdline and environ hold words that each end in a NUL. NULL gives the first. */
static const char *next_word(const struct buffer *text, const char *word)
{
    size_t at = word ? (size_t)(word - text->data) + strlen(word) + 1 : 0;
    return at < text->size ? text->data + at : NULL;
}

/* 0 if it cannot be read. */
static int64_t read_stat(int pid, enum stat_field field)
{
    struct buffer text = {0};
    read_process_file(pid, "stat", &text);
    /* The second field is the name, in parentheses, which may itself hold any character. */
    const char *space = strrchr(buffer_string(&text), ')');
    for (unsigned number = 2; space && number < field; number++)
        space = strchr(space + 1, ' ');
    int64_t value = space ? strtoll(space, NULL, 10) : 0;
    buffer_free(&text);
    return value;
}

static int parent_of(int pid)
{
    return (int)read_stat(pid, STAT_PARENT);
}

static int own_pid(void)
{
    return described_pid ?: getpid();
}

void process_describe_another(int pid)
{
    described_pid = pid;
}

const char *process_variable(const char *name)
{
    const char *value = secure_getenv(name);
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
    const char *value = process_variable(name);
    size_t length = strlen(name);
    for (const char *entry = NULL; (entry = next_word(environment, entry));)
        if (value && !strncmp(entry, name, length) && entry[length] == '=')
            return !strcmp(entry + length + 1, value);
    return false;
}

bool process_variable_precedes(const char *name, const char *later)
{
    struct buffer environment = {0};
    bool found = false;
    int pid = parent_of(own_pid());
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 0 && !found; depth++) {
        read_process_file(pid, "environ", &environment);
        found = !has_present_value(&environment, later);
        pid = parent_of(pid);
    }
    bool precedes = found && has_present_value(&environment, name);
    buffer_free(&environment);
    return precedes;
}

void process_visit_ancestor(const char *program, process_argument_visitor *visit, void *context)
{
    struct buffer words = {0};
    int pid = parent_of(own_pid());
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 1; depth++) {
        read_process_file(pid, "cmdline", &words);
        if (strstr(buffer_string(&words), program)) {
            const char *previous = "";
            for (const char *word = NULL; (word = next_word(&words, word));) {
                visit(previous, word, context);
                previous = word;
            }
            break;
        }
        pid = parent_of(pid);
    }
    buffer_free(&words);
}

uint64_t process_network_id(void)
{
    struct buffer text = {0};
    struct utsname names = {0};
    struct stat network = {0};
    read_file("/proc/sys/kernel/random/boot_id", &text);
    uname(&names);
    stat("/proc/self/ns/net", &network);
    buffer_puts(&text, names.nodename);
    uint64_t id = checksum(text.data, text.size, network.st_ino);
    buffer_free(&text);
    return id;
}

int64_t process_age(void)
{
    int64_t start = read_stat(own_pid(), STAT_START_TIME) * (SECOND / sysconf(_SC_CLK_TCK));
    return start ? MAX(time_now(CLOCK_BOOTTIME) - start, 0) : 0;
}

static void put_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "%+,-./0123456789:=@ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
                                "abcdefghijklmnopqrstuvwxyz";
    bool quoted = !*word || word[strspn(word, plain)];
    buffer_puts(out, quoted ? "'" : "");
    for (; *word; word++)
        if (*word == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_putc(out, *word);
    buffer_puts(out, quoted ? "'" : "");
}

/* Python's multiprocessing starts a worker with a command that says nothing about the job. */
static bool is_python_worker(const struct buffer *words)
{
    for (const char *word = NULL; (word = next_word(words, word));)
        if (!strcmp(word, "--multiprocessing-fork"))
            return true;
    return false;
}

void process_describe_command(char *command, size_t size)
{
    static const char cut[] = "...";
    struct buffer words = {0}, line = {0};
    read_process_file(own_pid(), "cmdline", &words);
    if (is_python_worker(&words))
        read_process_file(parent_of(own_pid()), "cmdline", &words);
    for (const char *word = NULL; (word = next_word(&words, word));) {
        buffer_puts(&line, line.size ? " " : "");
        put_shell_word(&line, word);
    }
    if (snprintf(command, size, "%s", buffer_string(&line)) >= (int)size)
        memcpy(command + size - sizeof(cut), cut, sizeof(cut));
    buffer_free(&words);
    buffer_free(&line);
}
