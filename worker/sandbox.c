#include "worker/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
        NOBODY = 65534
};

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

const char *__ubsan_default_options(void);

/* No files can be read, so reports give offsets for addr2line. A file that is truncated while it is
 * mapped gives SIGBUS, which is no fault of ours. */
const char *__asan_default_options(void)
{
        return "symbolize=0:handle_sigbus=0:allocator_may_return_null=1:max_allocation_size_mb="
               "2048";
}

const char *__ubsan_default_options(void)
{
        return "symbolize=0:halt_on_error=1";
}

/* The sanitizers open their log and /proc/self/maps when they first need them, which would be
 * too late. Standard error is all that can be written to, so the log takes its place. */
static void prepare_sanitizers(void)
{
        const char *path = __sanitizer_get_report_path();
        _cleanup_close_ int log =
                path && path[0] ? openat(AT_FDCWD, path, O_WRONLY | O_APPEND) : -1;
        if (log >= 0 && dup2(log, STDERR_FILENO) >= 0)
                __sanitizer_set_report_path("stderr");

        __sanitizer_sandbox_on_notify(NULL);
}
#else
static void prepare_sanitizers(void)
{
}
#endif

static int set_limits(void)
{
        const struct rlimit none = { 0, 0 };
        if (setrlimit(RLIMIT_CORE, &none) < 0 || setrlimit(RLIMIT_NPROC, &none) < 0)
                return negative_errno();

#ifndef __SANITIZE_ADDRESS__ /* its shadow memory counts as data */
        struct rlimit data;
        if (getrlimit(RLIMIT_DATA, &data) < 0)
                return negative_errno();
        data.rlim_cur = data.rlim_max = MIN(data.rlim_max, (rlim_t)2 << 30);
        if (setrlimit(RLIMIT_DATA, &data) < 0)
                return negative_errno();
#endif
        return 0;
}

/* This happens here and not before exec, because the user `nobody` may have no access to the folder
 * that the program is in. */
static int drop_identity(void)
{
        if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
                               setresuid(NOBODY, NOBODY, NOBODY) < 0))
                return negative_errno();

        /* Other processes of the same user must not read the files that we are lent. */
        if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
                return negative_errno();
        return 0;
}

static int add_rules(scmp_filter_ctx filter)
{
        static const int allowed[] = {
                SCMP_SYS(brk),          SCMP_SYS(close),   SCMP_SYS(exit),
                SCMP_SYS(exit_group),   SCMP_SYS(fstat),   SCMP_SYS(futex),
                SCMP_SYS(getrandom),    SCMP_SYS(lseek),   SCMP_SYS(madvise),
                SCMP_SYS(mremap),       SCMP_SYS(munmap),  SCMP_SYS(pread64),
                SCMP_SYS(read),         SCMP_SYS(recvmsg), SCMP_SYS(rt_sigprocmask),
                SCMP_SYS(rt_sigreturn), SCMP_SYS(sendmsg), SCMP_SYS(sendto),
                SCMP_SYS(sigaltstack),  SCMP_SYS(sysinfo),
        };
        const struct {
                int call;
                struct scmp_arg_cmp condition;
        } restricted[] = {
                { SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO, 0) },
                { SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0) },
                { SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0) },
                { SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
                { SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
        };

        for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
                int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], /* arg_cnt= */ 0);
                if (r < 0)
                        return r;
        }
        for (size_t i = 0; i < ARRAY_SIZE(restricted); i++) {
                int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, restricted[i].call,
                                         /* arg_cnt= */ 1, restricted[i].condition);
                if (r < 0)
                        return r;
        }
        return 0;
}

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

static int filter_system_calls(void)
{
        /* Other calls fail and do not kill, as the libraries try some that they can do without. */
        _cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
        if (!filter)
                return -ENOMEM;

        int r = add_rules(filter);
        if (r < 0)
                return r;

        return seccomp_load(filter);
}

static int confine(void)
{
        int r = drop_identity();
        if (r < 0)
                return r;

        r = set_limits();
        if (r < 0)
                return r;

        return filter_system_calls();
}

int sandbox_enter(struct error *err)
{
        prepare_sanitizers();

        int r = confine();
        if (r < 0)
                return error_system(err, r, "the worker cannot enter its sandbox");

        return 0;
}
