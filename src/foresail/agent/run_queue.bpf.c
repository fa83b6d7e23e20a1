// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
//
// How long each runnable task waits for a CPU, counted by container. compile.sh compiles this file.
// Only cgroups that the agent has put into `watched` are counted, and only the agent takes them out.

#include <stdbool.h>
#include <linux/types.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define BUCKETS 32
#define DEPTH 6 // how far below its container's cgroup a task may be
#define TASK_RUNNING 0x00
#define TASK_DEAD 0x80

// The kernel lets only programs under a GPL-compatible licence read its structures.
char licence[] SEC("license") = "GPL";
// Lets a test tell whether the compiled file is of this source.
const char source_digest[] = SOURCE_DIGEST;

// Only the fields that are read. libbpf finds their offsets in the running kernel's BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node { __u64 id; };
struct cgroup { struct kernfs_node *kn; };
struct cgroup_subsys_state { struct cgroup *cgroup; };
struct task_group { struct cgroup_subsys_state css; struct task_group *parent; };
struct mm_struct;
struct signal_struct { struct mm_struct *oom_mm; };
struct task_struct {
	unsigned int __state;
	int pid, tgid;
	struct task_group *sched_task_group;
	struct signal_struct *signal;
};
#pragma clang attribute pop

struct bounds { __u64 nanoseconds[BUCKETS]; };
struct tally { __u64 counts[BUCKETS], nanoseconds, oom_kills; };
struct wait { __u64 since, cgroup; };

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct bounds);
} bounds SEC(".maps");

// By the inode of the folder in the CPU controller's tree, which means the same in cgroup v1 and v2.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct tally);
} watched SEC(".maps");

// By thread, from when it becomes runnable until it runs.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__type(key, int);
	__type(value, struct wait);
} waiting SEC(".maps");

// The watched cgroup that holds the task, or 0.
static __always_inline __u64 container_of_task(struct task_struct *task)
{
	struct task_group *group = task->sched_task_group;

	for (int level = 0; level < DEPTH && group; level++, group = group->parent) {
		__u64 id = group->css.cgroup->kn->id;

		if (bpf_map_lookup_elem(&watched, &id))
			return id;
	}
	return 0;
}

static __always_inline int begin_wait(struct task_struct *task)
{
	int thread = task->pid;
	struct wait wait = { .cgroup = thread ? container_of_task(task) : 0 };

	if (wait.cgroup) {
		wait.since = bpf_ktime_get_ns();
		bpf_map_update_elem(&waiting, &thread, &wait, BPF_ANY);
	}
	return 0;
}

static __always_inline int end_wait(int thread)
{
	struct wait *wait = thread ? bpf_map_lookup_elem(&waiting, &thread) : 0;
	__u32 first = 0, bucket = 0;

	if (!wait)
		return 0;
	__s64 waited = bpf_ktime_get_ns() - wait->since;
	struct tally *tally = bpf_map_lookup_elem(&watched, &wait->cgroup);
	struct bounds *upper = bpf_map_lookup_elem(&bounds, &first);

	bpf_map_delete_elem(&waiting, &thread);
	if (!tally || !upper || waited < 0)
		return 0;
	while (bucket < BUCKETS - 1 && waited > upper->nanoseconds[bucket])
		bucket++;
	__sync_fetch_and_add(&tally->counts[bucket], 1);
	__sync_fetch_and_add(&tally->nanoseconds, waited);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
	return begin_wait((struct task_struct *)arguments[0]);
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(__u64 *arguments)
{
	return begin_wait((struct task_struct *)arguments[0]);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	bool preempted = arguments[0];
	struct task_struct *leaving = (struct task_struct *)arguments[1];
	struct task_struct *coming = (struct task_struct *)arguments[2];
	unsigned int state = leaving->__state;
	int thread = leaving->pid;

	if (preempted || state == TASK_RUNNING)
		begin_wait(leaving);
	else if (state == TASK_DEAD) // it may have been woken while it still ran
		bpf_map_delete_elem(&waiting, &thread);
	return end_wait(coming->pid);
}

// A cgroup counts its OOM kills too, but is removed as soon as a kill ends its container.
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];

	if (task->pid != task->tgid || !task->signal->oom_mm)
		return 0;
	__u64 cgroup = container_of_task(task);
	struct tally *tally = bpf_map_lookup_elem(&watched, &cgroup);

	if (tally)
		__sync_fetch_and_add(&tally->oom_kills, 1);
	return 0;
}
