#include "query/profile/kernel_work.h"

#include <assert.h>

#include "lib/base/text.h"
#include "lib/naming/installed.h"

static const char *const kind_names[] = {
        [WORK_USER] = "[user space]",         [WORK_SYSTEM_CALL] = "[unknown system call]",
        [WORK_PAGE_FAULT] = "[page faults]",  [WORK_INTERRUPT] = "[interrupts]",
        [WORK_OTHER] = "[other kernel work]", [WORK_NO_STACK] = "[kernel, no stack]",
};

/* What one of the kernel's functions tells of the frames below it. */
enum sign {
        SIGN_NONE,
        SIGN_ENTRY,
        SIGN_PAGE_FAULT,
        SIGN_INTERRUPT,
        SIGN_SOFT_INTERRUPT, /* one that a system call runs is a part of that call */
};

/* Each has the names of x86-64, and then those of arm64. */
static const char *const signs[] = {
        [SIGN_ENTRY] = "entry_SYS* entry_INT80* do_syscall_64 *_sys_call *do_fast_syscall_32 "
                       "*int80_* syscall_return_via_sysret syscall_exit_* syscall_enter_* "
                       "syscall_trace_* el0_svc* do_el0_svc* invoke_syscall",
        [SIGN_PAGE_FAULT] = "*exc_page_fault do_user_addr_fault "
                            "el0_da el0_ia el1_abort do_mem_abort",
        [SIGN_INTERRUPT] = "*common_interrupt asm_sysvec_* sysvec_* *exc_nmi *spurious_interrupt "
                           "el??_64_irq* el??_64_fiq* el?_interrupt",
        [SIGN_SOFT_INTERRUPT] = "__do_softirq handle_softirqs run_ksoftirqd irq_thread",
};

/* What the functions of the kernel and of the C library are called, where that is not their system
 * call's name. */
static const struct {
        const char *functions;
        const char *call;
} spellings[] = {
        { "newstat", "stat" },
        { "newfstat", "fstat" },
        { "newlstat", "lstat" },
        { "newuname", "uname" },
        { "sendfile64", "sendfile" },
        { "mmap_pgoff vm_mmap_pgoff mmap64", "mmap" },
        { "__vm_munmap", "munmap" },
        { "do_mprotect_pkey", "mprotect" },
        { "do_sys_openat2 do_sys_open open open64 openat64", "openat" },
        { "fstatat fstatat64", "newfstatat" },
        { "do_futex", "futex" },
        { "do_readv", "readv" },
        { "do_writev", "writev" },
        { "do_sched_yield", "sched_yield" },
        { "lseek64", "lseek" },
        { "pread", "pread64" },
        { "pwrite", "pwrite64" },
        { "recv", "recvfrom" },
        { "send", "sendto" },
        { "_exit", "exit_group" },
};

/* The C library's functions that make the system call of their name, and do nothing else. */
static const char wrappers[] =
        "accept accept4 access brk chdir chmod chown clock_nanosleep close connect copy_file_range "
        "dup dup2 dup3 epoll_ctl epoll_pwait epoll_wait execve faccessat fallocate fchmod fchmodat "
        "fchown fchownat fcntl fdatasync flock fsync ftruncate getdents64 getpid getppid getrandom "
        "ioctl kill link linkat lseek madvise mkdir mkdirat mmap mprotect mremap msync munmap "
        "openat pause pipe2 poll ppoll pread64 preadv pwrite64 pwritev read readlink readlinkat "
        "readv recvfrom recvmsg rename renameat renameat2 rmdir sched_yield sendfile sendmsg "
        "sendto socket splice statx symlink symlinkat sync unlink unlinkat utimensat wait4 waitid "
        "write writev";

/* NULL if the function has no other spelling. */
static const char *respell(const char *function)
{
        for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
                if (installed_rules_match(spellings[i].functions, function))
                        return spellings[i].call;
        return NULL;
}

/* The system call that a kernel function serves if the entry code calls it, or NULL. One that ends
 * in a jump leaves no frame, so the functions that such ones jump to count too. */
static const char *call_of_handler(const char *function)
{
        static const char *const prefixes[] = { "__x64_sys_", "__arm64_sys_", "__do_sys_",
                                                "__se_sys_",  "__sys_",       "ksys_",
                                                "sys_" };

        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
                const char *call = text_after(function, prefixes[i]);
                if (call)
                        return respell(call) ?: call;
        }
        return strchr(function, '_') ? respell(function) : NULL;
}

static uint32_t outermost_function(const struct session *session, uint32_t node_id)
{
        uint32_t end = session->first_location.items[session->nodes.items[node_id].frame_id + 1];

        return session->locations.items[end - 1].function_id;
}

/* The system call that a stack makes if it ends in one of the C library's wrappers, or NULL. */
static const char *call_of_wrapper(const struct session *session, uint32_t node_id)
{
        if (!node_id)
                return NULL;

        uint32_t function_id = outermost_function(session, node_id);
        const char *name = session->functions.items[function_id].name;
        if (!installed_rules_match("libc.so* libc-* libpthread* ld-*",
                                   session_module(session, function_id)->binary->name))
                return NULL;
        return installed_rules_match(wrappers, name) ? name : respell(name);
}

struct handler {
        const char *call;
        enum sign sign;
        bool is_known;
};

struct finder {
        const struct session *session;
        struct kernel_work *works;
        VECTOR(struct handler) handlers; /* by function */
        u32_vector user_nodes;           /* by node: the last of its stack in user space, or 0 */

        /* The one system call that was seen under a node or a frame in user space, or `several`. */
        struct hashmap call_of_node;
        struct hashmap call_of_frame;
};

static const char several[] = "";

static void finder_free(struct finder *finder)
{
        vector_free(&finder->handlers);
        vector_free(&finder->user_nodes);
        hashmap_free(&finder->call_of_node);
        hashmap_free(&finder->call_of_frame);
}

static const struct handler *find_handler(struct finder *finder, uint32_t function_id)
{
        struct handler *handler = &finder->handlers.items[function_id];
        const char *name = finder->session->functions.items[function_id].name;
        if (handler->is_known)
                return handler;

        *handler = (struct handler){ .call = call_of_handler(name), .is_known = true };
        for (enum sign sign = SIGN_ENTRY; sign < ARRAY_SIZE(signs) && !handler->sign; sign++)
                if (installed_rules_match(signs[sign], name))
                        handler->sign = sign;
        return handler;
}

/* A system call has no name for as long as none has been seen. */
static struct kernel_work enter_kernel_function(struct finder *finder, struct kernel_work caller,
                                                uint32_t function_id)
{
        const struct session *session = finder->session;
        const struct handler *handler = find_handler(finder, function_id);
        bool has_no_reason = caller.kind == WORK_USER || caller.kind == WORK_OTHER;

        if (text_equal(session->row.unwind, "none") ||
            text_equal(session->functions.items[function_id].name, "[kernel]"))
                return (struct kernel_work){ .kind = WORK_NO_STACK };
        if (handler->sign == SIGN_PAGE_FAULT && caller.kind != WORK_INTERRUPT)
                return (struct kernel_work){ .kind = WORK_PAGE_FAULT };
        if (handler->sign == SIGN_INTERRUPT ||
            (handler->sign == SIGN_SOFT_INTERRUPT && has_no_reason))
                return (struct kernel_work){ .kind = WORK_INTERRUPT };
        if (handler->sign == SIGN_ENTRY && (has_no_reason || caller.is_in_entry))
                return (struct kernel_work){ .kind = WORK_SYSTEM_CALL, .is_in_entry = true };
        if (caller.is_in_entry)
                return (struct kernel_work){ .kind = WORK_SYSTEM_CALL, .name = handler->call };
        return has_no_reason ? (struct kernel_work){ .kind = WORK_OTHER } : caller;
}

static int note_call(struct hashmap *calls, uint32_t key, const char *call)
{
        const char *known = hashmap_get_pointer(calls, key);

        return hashmap_put_pointer(calls, key,
                                   (void *)(known && !text_equal(known, call) ? several : call));
}

static int read_node(struct finder *finder, const struct node_row *node)
{
        const struct session *session = finder->session;
        uint32_t binary_id = session->frames.items[node->frame_id].binary_id;
        uint32_t *user_nodes = finder->user_nodes.items;

        if (!binary_traits(session->binaries.items[binary_id].kind)->is_kernel) {
                user_nodes[node->id] = node->id;
                return 0;
        }

        struct kernel_work caller = finder->works[node->parent_id];
        struct kernel_work *work = &finder->works[node->id];
        uint32_t user_node = user_nodes[node->id] = user_nodes[node->parent_id];

        *work = enter_kernel_function(finder, caller, outermost_function(session, node->id));
        if (!work->name || caller.name || !user_node)
                return 0;

        if (note_call(&finder->call_of_node, user_node, work->name) < 0)
                return -ENOMEM;
        return note_call(&finder->call_of_frame, session->nodes.items[user_node].frame_id,
                         work->name);
}

/* Functions such as syscall() make any call with one instruction. */
static bool makes_one_call(const struct session *session, uint32_t node_id)
{
        const struct function_row *function =
                &session->functions.items[outermost_function(session, node_id)];

        return function->is_named && !strcasestr(function->name, "syscall");
}

/* A sample in the entry code has no frame that names its call. Others that came from the same place
 * in user space do. */
static const char *infer_call(const struct finder *finder, uint32_t user_node)
{
        const struct session *session = finder->session;
        const char *call = hashmap_get_pointer(&finder->call_of_node, user_node);

        if (!call && user_node && makes_one_call(session, user_node))
                call = hashmap_get_pointer(&finder->call_of_frame,
                                           session->nodes.items[user_node].frame_id);
        return call && call != several ? call : call_of_wrapper(session, user_node);
}

int kernel_work_of_nodes(const struct session *session, kernel_work_vector *out)
{
        _cleanup_(finder_free) struct finder finder = { .session = session };

        assert(out->count == 0);

        if (vector_extend_to(out, session->nodes.count) < 0 ||
            vector_extend_to(&finder.user_nodes, session->nodes.count) < 0 ||
            vector_extend_to(&finder.handlers, session->functions.count) < 0)
                return -ENOMEM;
        finder.works = out->items;

        for (size_t id = 1; id < session->nodes.count; id++)
                if (read_node(&finder, &session->nodes.items[id]) < 0)
                        return -ENOMEM;

        for (size_t id = 0; id < out->count; id++) {
                struct kernel_work *work = &out->items[id];

                if (work->kind == WORK_SYSTEM_CALL && !work->name)
                        work->name = infer_call(&finder, finder.user_nodes.items[id]);
                work->name = work->name ?: kind_names[work->kind];
        }
        return 0;
}

void kernel_work_infer_from_wrappers(const struct session *session, kernel_work_vector *works)
{
        for (uint32_t id = 1; id < session->nodes.count; id++) {
                const char *call =
                        works->items[id].kind == WORK_USER ? call_of_wrapper(session, id) : NULL;

                if (call)
                        works->items[id] =
                                (struct kernel_work){ .name = call, .kind = WORK_SYSTEM_CALL };
        }
}

/* Format 1 has only the kind of a wait, and its stack in user space. */
static const char *call_of_old_wait(const struct session *session, const struct wait_row *wait)
{
        static const char *const names[WAIT_KIND_COUNT] = {
                [WAIT_FUTEX] = "futex",
                [WAIT_SLEEP] = "[sleep]",
                [WAIT_DISK] = "[disk wait]",
                [WAIT_PIPE] = "[pipe wait]",
                [WAIT_SOCKET] = "[socket wait]",
                [WAIT_POLL] = "[poll wait]",
                [WAIT_CHILD] = "[wait for child]",
                [WAIT_SIGNAL] = "[wait for signal]",
        };
        const char *of_kind = wait->kind < WAIT_KIND_COUNT ? names[wait->kind] : NULL;

        return call_of_wrapper(session, wait->node_id) ?: of_kind ?: "[other wait]";
}

struct kernel_work kernel_work_of_wait(const struct session *session, const struct wait_row *wait)
{
        struct kernel_work work = { .kind = WORK_SYSTEM_CALL };

        if (wait->system_call_id)
                work.name = session->system_calls.items[wait->system_call_id].name;
        else if (session->system_calls.count < 2)
                work.name = call_of_old_wait(session, wait);
        else
                work.kind = wait->kind == WAIT_DISK ? WORK_PAGE_FAULT : WORK_OTHER;

        work.name = work.name ?: kind_names[work.kind];
        return work;
}
