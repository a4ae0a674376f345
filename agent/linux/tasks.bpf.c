/* The programs that run in the kernel: one pass over all tasks, and a record of each fork, exec,
 * exit and final figure. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "agent/linux/kernel.bpf.h"
#include "agent/linux/wire.bpf.h"

/* The kernel lends its tracing helpers only to programs under a licence that the GPL accepts. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    MAX_PATH_PARTS = 24,
    MAX_PART_SIZE = 256,
};

struct exec_record {
    struct wire_record record;
    char text[WIRE_ARGS_LIMIT + WIRE_EXE_LIMIT + MAX_PART_SIZE];
};

struct wire_state state;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WIRE_RING_SIZE);
} ring SEC(".maps");

/* Too large for the stack. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct exec_record);
} scratch SEC(".maps");

static __always_inline struct upid *number_at(struct pid *pid, __u64 level) {
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

/* The task's number in the agent's pid namespace, or 0 if it is outside. */
static __always_inline int local_id(struct task_struct *task) {
    if (state.level == 0)
        return task->pid;
    /* Read as a plain number, since the verifier allows no variable offset from a pointer. */
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = number_at(pid, state.level);
    if (BPF_CORE_READ(pid, level) < state.level ||
        (__u64)BPF_CORE_READ(number, ns) != state.namespace)
        return 0;
    return BPF_CORE_READ(number, nr);
}

static __always_inline int local_pid(struct task_struct *task) {
    return state.level == 0 ? task->tgid : local_id(task->group_leader);
}

/* The iterator runs as whoever reads it, which is the agent. */
static __always_inline void learn_namespace(void) {
    struct task_struct *agent = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(agent, thread_pid);
    __u64 level = BPF_CORE_READ(pid, level);
    struct upid *number = number_at(pid, level);
    state.namespace = (__u64)BPF_CORE_READ(number, ns);
    state.level = level;
}

static __always_inline __u64 not_negative(long long count) {
    return count > 0 ? count : 0;
}

/* A macro, because the index must be a constant where its offset is looked up. The verifier of
 * Linux 6.1 refuses a direct read from the array of atomics. It asks for a field and not for a
 * type: libbpf seeks a missing type in the kernel's modules, and that takes CAP_SYS_ADMIN. */
#define PAGES(mm, kind)                                                                            \
    not_negative(                                                                                  \
        bpf_core_field_exists(((struct mm_struct___atomic *)(mm))->rss_stat)                       \
            ? BPF_CORE_READ((struct mm_struct___atomic *)(mm), rss_stat.count[kind].counter)       \
            : ((struct mm_struct___percpu *)(mm))->rss_stat[kind].count)

static __always_inline struct wire_cpu cpu_of_dead_threads(struct task_struct *task) {
    struct signal_struct *signal = task->signal;
    return (struct wire_cpu){signal->sum_sched_runtime, signal->utime, signal->stime};
}

static __always_inline __u32 wait_status(struct task_struct *task) {
    struct signal_struct *signal = task->signal;
    int of_group = signal->group_exit_code, of_leader = task->group_leader->exit_code;
    barrier_var(of_group);
    barrier_var(of_leader);
    return signal->flags & SIGNAL_GROUP_EXIT ? of_group : of_leader;
}

static __always_inline void describe_process(struct task_struct *task, struct wire_process *out) {
    *out = (struct wire_process){
        .start_ns = task->start_boottime,
        .host_pid = task->tgid,
        .ppid = local_pid(task->real_parent),
        .threads = task->signal->nr_threads,
        .image = task->self_exec_id,
        .flags = task->flags,
        .exit_state = task->exit_state,
    };
    if (bpf_core_field_exists(task->__state))
        out->state = task->__state;
    else
        out->state = ((struct task_struct___state *)task)->state;
    if (out->exit_state)
        out->wait_status = wait_status(task);
    __builtin_memcpy(out->comm, task->comm, sizeof out->comm);
    struct mm_struct *mm = task->mm;
    if (mm) {
        out->rss_pages =
            PAGES(mm, MM_FILEPAGES) + PAGES(mm, MM_ANONPAGES) + PAGES(mm, MM_SHMEMPAGES);
        out->swap_pages = PAGES(mm, MM_SWAPENTS);
        out->vsize_pages = mm->total_vm;
    }
}

SEC("iter/task")
int scan(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    if (!state.namespace)
        learn_namespace();
    int is_leader = task->pid == task->tgid;
    /* The time of a thread on its way out may already be among that of the dead. */
    if (!is_leader && task->exit_state)
        return 0;

    struct {
        struct wire_thread thread;
        struct wire_process process;
    } out;
    out.thread = (struct wire_thread){
        .tid = local_id(task),
        .pid = local_pid(task),
        .is_leader = is_leader,
        .own = {task->se.sum_exec_runtime, task->utime, task->stime},
        .dead = cpu_of_dead_threads(task),
    };
    if (is_leader) {
        describe_process(task, &out.process);
        bpf_seq_write(context->meta->seq, &out, sizeof out);
    } else {
        bpf_seq_write(context->meta->seq, &out.thread, sizeof out.thread);
    }
    return 0;
}

/* The agent is woken only when the ring is filling up; otherwise it comes at its next sample. */
static __always_inline void submit(void *record, __u64 size) {
    __u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    __u64 flags = waiting > WIRE_RING_SIZE / 8 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    if (bpf_ringbuf_output(&ring, record, size, flags) != 0)
        __sync_fetch_and_add(&state.lost, 1);
}

/* Returns whether the process is within the agent's view. */
static __always_inline int describe_event(struct wire_record *out, enum wire_kind kind,
                                          struct task_struct *task) {
    struct task_struct *leader = task->group_leader, *parent = leader->real_parent;
    *out = (struct wire_record){
        .kind = kind,
        .host_pid = task->tgid,
        .start_ns = leader->start_boottime,
        .time_ns = bpf_ktime_get_boot_ns(),
        .cpu = cpu_of_dead_threads(task),
        .pid = local_pid(task),
        .ppid = local_pid(parent),
        .parent_host_pid = parent->tgid,
        .parent_start_ns = parent->group_leader->start_boottime,
        .image = task->self_exec_id,
        .uid = task->cred->euid.val,
        .flags = leader->flags,
    };
    out->cpu.runtime += task->se.sum_exec_runtime;
    out->cpu.user += task->utime;
    out->cpu.system += task->stime;
    __builtin_memcpy(out->comm, leader->comm, sizeof out->comm);
    return out->pid != 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child) {
    (void)parent;
    struct wire_record record;
    if (child->pid == child->tgid && describe_event(&record, WIRE_FORK, child))
        submit(&record, sizeof record);
    return 0;
}

/* Writes the parts of the file's path to `text`, and gives their size; 0 if they do not fit. */
static __always_inline __u64 write_path(struct file *file, char *text) {
    __u64 offset_in_mount = bpf_core_field_offset(((struct mount *)0)->mnt);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount = (void *)BPF_CORE_READ(file, f_path.mnt) - offset_in_mount;
    __u64 size = 0;
    for (int part = 0; part < MAX_PATH_PARTS && size < WIRE_EXE_LIMIT; part++) {
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *above = BPF_CORE_READ(mount, mnt_parent);
            if (above == mount)
                return size;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = above;
            continue;
        }
        /* Keeps the mask, which the compiler finds needless and the verifier does not. */
        barrier_var(size);
        long written = bpf_probe_read_kernel_str(text + (size & (WIRE_EXE_LIMIT - 1)),
                                                 MAX_PART_SIZE, BPF_CORE_READ(dentry, d_name.name));
        if (written <= 0)
            break;
        size += written;
        dentry = BPF_CORE_READ(dentry, d_parent);
    }
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *program) {
    (void)old_pid;
    __u32 only_key = 0;
    struct exec_record *out = bpf_map_lookup_elem(&scratch, &only_key);
    if (!out || !describe_event(&out->record, WIRE_EXEC, task))
        return 0;
    __u64 args_size = task->mm->arg_end - task->mm->arg_start;
    barrier_var(args_size);
    if (args_size > WIRE_ARGS_LIMIT)
        args_size = WIRE_ARGS_LIMIT;
    bpf_probe_read_user(out->text, args_size, (void *)task->mm->arg_start);
    __u64 exe_size = write_path(program->file, out->text + args_size);
    barrier_var(exe_size);
    exe_size &= WIRE_EXE_LIMIT - 1;
    out->record.args_size = args_size;
    out->record.exe_size = exe_size;
    submit(out, sizeof out->record + args_size + exe_size);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task) {
    struct wire_record record;
    if (task->signal->live.counter == 0 && describe_event(&record, WIRE_EXIT, task)) {
        record.wait_status = wait_status(task);
        submit(&record, sizeof record);
    }
    return 0;
}

/* Only now is the run time complete: at exit, most of a short life has not been added up yet. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_free, struct task_struct *task) {
    if (task->pid != task->tgid)
        return 0;
    struct wire_record record = {
        .kind = WIRE_FINAL,
        .host_pid = task->tgid,
        .start_ns = task->start_boottime,
        .time_ns = bpf_ktime_get_boot_ns(),
        .cpu = cpu_of_dead_threads(task),
    };
    submit(&record, __builtin_offsetof(struct wire_record, pid));
    return 0;
}
