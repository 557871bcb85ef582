#include "supervisor/attach/refusal.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "inspect/process.h"
#include "supervisor/attach/processes.h"

#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"

/* 0 where there is no Yama. */
static int yama_scope(void)
{
    char digit = '0';
    int fd = open(YAMA_SCOPE, O_RDONLY | O_CLOEXEC);
    file_read(fd, &digit, 1, 0);
    file_close(&fd);
    return digit - '0';
}

/* `pid` may be PROC_SELF. */
static uint64_t status_number(pid_t pid, const char *key)
{
    struct buffer status = {0};
    proc_read(&status, pid, 0, "status");
    uint64_t number = proc_status_number(buffer_string(&status), key, 16);
    buffer_free(&status);
    return number;
}

/* The kernel gives root the files of a process that is not dumpable. */
static bool is_dumpable(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/environ", pid);
    return stat(path, &status) || status.st_uid == processes_owner(pid);
}

static void put_owner(struct buffer *out, uid_t owner)
{
    const struct passwd *user = getpwuid(owner);
    if (user)
        buffer_printf(out, "it belongs to the user %s", user->pw_name);
    else
        buffer_printf(out, "it belongs to the user %u", owner);
    buffer_puts(out, ". Attach as that user, or as root with CAP_SYS_PTRACE");
}

static void put_yama(struct buffer *out, int scope)
{
    static const char *const advice[] = {
        [1] = "Attach as root, or have root run sysctl kernel.yama.ptrace_scope=0. Or start the "
              "job under rankfs-run, which this setting allows",
        [2] = "Attach as root, or have root run sysctl kernel.yama.ptrace_scope=0",
        [3] = "That holds for root too, until a reboot. A job that is started under rankfs-run "
              "still gets a diagnosis, without stacks",
    };
    buffer_printf(out, "kernel.yama.ptrace_scope is %d. %s", scope, advice[MIN(scope, 3)]);
}

/* In the order in which the kernel decides. */
static void put_cause(struct buffer *out, pid_t pid)
{
    uint64_t capabilities = status_number(PROC_SELF, "CapEff");
    bool is_privileged = capabilities >> CAP_SYS_PTRACE & 1;
    int scope = yama_scope();
    if (!is_privileged && processes_owner(pid) != getuid())
        put_owner(out, processes_owner(pid));
    else if (!is_privileged && !is_dumpable(pid))
        buffer_puts(out, "it is not dumpable, as after setuid, setcap or PR_SET_DUMPABLE. Attach "
                         "as root with CAP_SYS_PTRACE");
    else if (!is_privileged && status_number(pid, "CapPrm") & ~capabilities)
        buffer_puts(out, "it has capabilities that rankfs-run lacks. Attach with CAP_SYS_PTRACE, "
                         "which a container gets from --cap-add SYS_PTRACE");
    else if (scope >= (is_privileged ? 3 : 1))
        put_yama(out, scope);
    else if (status_number(PROC_SELF, "Seccomp"))
        buffer_puts(out, "a seccomp filter forbids process_vm_readv. Attach from outside the "
                         "container, or give that CAP_SYS_PTRACE, as --cap-add SYS_PTRACE does");
    else
        buffer_puts(out, "the system forbids ptrace, as SELinux's deny_ptrace, AppArmor or another "
                         "user namespace can. Attach from where the job runs, or as root");
}

bool refusal_explain(struct buffer *out, pid_t pid)
{
    struct process process = {.pid = pid};
    int error = process_update(&process);
    process_close(&process);
    if (!error)
        return false;
    if (proc_state(pid) == '?')
        buffer_puts(out, "/proc hides it, as it is mounted with hidepid. Attach as the job's own "
                         "user, or as root");
    else if (error == -ESRCH || error == -ENOENT)
        buffer_puts(out, "there is no such process on this host");
    else if (error == -EPERM || error == -EACCES || error == -ENOSYS)
        put_cause(out, pid);
    else
        buffer_puts(out, strerror(-error));
    return true;
}
