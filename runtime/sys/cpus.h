/* SPDX-License-Identifier: MIT */
/* How many CPUs this process can keep busy: by its affinity mask, its cpuset and its CPU quota. */
#pragma once

#include <limits.h>
#include <sched.h>
#include <stdbool.h>

/* What a count of CPUs is when nothing bounds it, or when it cannot be read. */
#define CPUS_UNLIMITED UINT_MAX

enum cgroup_version {
	CGROUP_NONE, /* not a hierarchy that can have the controller */
	CGROUP_V1,
	CGROUP_V2,
};

struct cgroup_mount {
	const char *top;   /* the cgroup that is seen at the mount point */
	const char *point; /* where it is mounted */
};

/* As wide as Linux can be built for. */
struct affinity {
	cpu_set_t sets[8192 / CPU_SETSIZE];
};

/* The calling thread's, and how many CPUs it has. Empty if it cannot be read. */
unsigned int cpus_read_affinity(struct affinity *affinity);

/* At least 1. Never cached, as masks and quotas change while a process runs. */
unsigned int cpus_usable(void);

/* The tightest quota of our cgroup and those above, in whole CPUs. @root is put before paths. */
unsigned int cpus_quota(const char *root);

/* Whether a mask of @count CPUs has fewer than our cpuset does, or that cannot be told. */
bool cpus_is_pinned(const char *root, unsigned int count);

/* The parsers take any string. They cut a @line up in place, and their results point into it. */

/* A line of /proc/self/cgroup. Sets @cgroup unless it returns CGROUP_NONE. */
enum cgroup_version cpus_parse_group(char *line, const char *controller, const char **cgroup);

/* A line of /proc/self/mountinfo. Fills in @mount unless it returns CGROUP_NONE. */
enum cgroup_version cpus_parse_mount(char *line, const char *controller,
				     struct cgroup_mount *mount);

/* "QUOTA PERIOD", as in cpu.max. At least 1, or CPUS_UNLIMITED unless both are positive numbers. */
unsigned int cpus_parse_quota(const char *text);

/* "0-3,8", as in cpuset.cpus. How many it lists, or CPUS_UNLIMITED if none. */
unsigned int cpus_parse_list(const char *text);
