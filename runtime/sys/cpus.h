/* SPDX-License-Identifier: MIT */
/* How many CPUs this process can keep busy: its affinity mask, and its cgroup's CPU quota. */
#ifndef CHIME_SYS_CPUS_H
#define CHIME_SYS_CPUS_H

#include <limits.h>

#pragma GCC visibility push(hidden)

/* What a quota is when there is none, or when it cannot be read. */
#define CPUS_UNLIMITED UINT_MAX

enum cgroup_version {
	CGROUP_NONE, /* not a hierarchy that can hold a CPU quota */
	CGROUP_V1,
	CGROUP_V2,
};

struct cgroup_mount {
	const char *top;   /* the cgroup that is seen at the mount point */
	const char *point; /* where it is mounted */
};

/* At least 1. Never cached, as masks and quotas change while a process runs. */
unsigned int cpus_usable(void);

/* The tightest quota of our cgroup and those above, in whole CPUs. @root is put before paths. */
unsigned int cpus_quota(const char *root);

/* The parsers take any string. They cut a @line up in place, and their results point into it. */

/* A line of /proc/self/cgroup. Sets @cgroup unless it returns CGROUP_NONE. */
enum cgroup_version cpus_parse_group(char *line, const char **cgroup);

/* A line of /proc/self/mountinfo. Fills in @mount unless it returns CGROUP_NONE. */
enum cgroup_version cpus_parse_mount(char *line, struct cgroup_mount *mount);

/* "QUOTA PERIOD", as in cpu.max. At least 1, or CPUS_UNLIMITED unless both are positive numbers. */
unsigned int cpus_parse_quota(const char *text);

#pragma GCC visibility pop

#endif /* CHIME_SYS_CPUS_H */
