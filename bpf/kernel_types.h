/* The few kernel types that the programs read. CO-RE finds the real offsets as they load. */
#pragma once

#include <linux/types.h>

#include "bpf/saved_registers.h"

#define TASK_RUNNING 0
#define TASK_DEAD 0x80

#define TRACE_SIGNAL_DELIVERED 0

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

#define PF_VCPU 0x00000001
#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define PF_SIGNALED 0x00000400
#define PF_MEMALLOC 0x00000800
#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000

/* Threads that never run in user space, though those of io_uring and vhost belong to a process. */
#define PF_KERNEL_ONLY (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)

/* How a page was asked for. */
#define GFP_USER_PAGE 0x0000a /* __GFP_HIGHMEM and __GFP_MOVABLE */
#define GFP_WRITE 0x01000
#define GFP_NORETRY 0x10000
#define GFP_NOMEMALLOC 0x80000

#define PAGE_MAPPING_ANON 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
        unsigned int inum;
};

struct pid_namespace {
        struct ns_common ns;
};

struct upid {
        int nr;
        struct pid_namespace *ns;
};

struct pid {
        unsigned int level;
        struct upid numbers[1];
};

struct mm_struct {
        unsigned long flags;
        unsigned long exec_vm;
        unsigned long start_stack;
        unsigned long arg_start;
        unsigned long arg_end;
};

/* Whether a task is dumpable has been kept in a word of flags, in a bitmap, and on its own. */
struct mm_struct___bitmap {
        struct {
                unsigned long __mm_flags[1];
        } flags;
};

enum task_dumpable {
        TASK_DUMPABLE_OWNER = 1
};

struct task_exec_state {
        enum task_dumpable dumpable;
};

typedef struct {
        __u32 val;
} kuid_t;

struct cred {
        kuid_t uid;
        kuid_t suid;
        kuid_t euid;
};

#ifdef UNWIND_X86_64
struct thread_struct {
        unsigned long fsbase;
};
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#else
struct thread_struct {
        struct {
                unsigned long tp_value;
        } uw;
};
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#endif

struct inode {
        unsigned short i_mode;
        unsigned long i_ino;
};

struct qstr {
        __u64 hash_len;
        const unsigned char *name;
};

struct dentry {
        struct dentry *d_parent;
        struct qstr d_name;
};

struct vfsmount {
        struct dentry *mnt_root;
};

struct mount {
        struct mount *mnt_parent;
        struct dentry *mnt_mountpoint;
        struct vfsmount mnt;
};

struct path {
        struct vfsmount *mnt;
        struct dentry *dentry;
};

struct fs_struct {
        struct path root;
};

struct file {
        struct path f_path;
        struct inode *f_inode;
        void *private_data;
};

struct in6_addr {
        __u8 bytes[16];
};

struct sock_common {
        __u32 skc_daddr;
        __u32 skc_rcv_saddr;
        __u16 skc_dport;
        __u16 skc_num;
        unsigned short skc_family;
        unsigned char skc_state;
        struct in6_addr skc_v6_daddr;
        struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
        struct sock_common __sk_common;
        __u16 sk_protocol;
};

struct socket {
        struct sock *sk;
};

struct sockaddr_un {
        char sun_path[108];
};

struct unix_address {
        int len;
        struct sockaddr_un name[];
};

struct unix_sock {
        struct unix_address *addr;
        struct sock *peer;
};

struct fdtable {
        unsigned int max_fds;
        struct file **fd;
};

struct files_struct {
        struct fdtable *fdt;
};

struct kernfs_node {
        __u64 id;
};

struct cgroup_subsys_state {
        struct cgroup *cgroup;
        struct cgroup_subsys_state *parent;
};

struct cgroup {
        struct cgroup_subsys_state self;
        struct kernfs_node *kn;
};

struct css_set {
        struct cgroup *dfl_cgrp;
};

struct cfs_rq {
        int throttle_count;
};

struct sched_entity {
        __u64 sum_exec_runtime;
        struct cfs_rq *cfs_rq;
};

struct uprobe_task {
        unsigned long vaddr;
        unsigned long xol_vaddr;
};

struct page {
        void *mapping;
};

struct folio {
        void *mapping;
        unsigned long index;
};

typedef struct {
        int counter;
} atomic_t;

struct signal_struct {
        atomic_t live;
        unsigned long maxrss;
        struct task_struct *group_exec_task;
        int group_exit_code;
};

struct bpf_iter__task {
        struct task_struct *task;
};

struct task_struct {
        unsigned int __state;
        unsigned int flags;
        unsigned int in_execve : 1;
        unsigned int in_iowait : 1;
        int on_cpu;
        struct sched_entity se;
        int exit_code;
        int pid;
        int tgid;
        char comm[16];
        void *stack;
        struct fs_struct *fs;
        struct files_struct *files;
        struct css_set *cgroups;
        struct mm_struct *mm;
        struct task_struct *group_leader;
        struct signal_struct *signal;
        struct pid *thread_pid;
        const struct cred *real_cred;
        struct task_exec_state *exec_state;
        unsigned long sas_ss_sp;
        unsigned long sas_ss_size;
        struct uprobe_task *utask;
        struct thread_struct thread;
};

#pragma clang attribute pop

/* This layout is ABI. */
struct bpf_perf_event_data {
        struct saved_registers regs;
        __u64 sample_period;
};
