/* SPDX-License-Identifier: MIT */
/* See cpus.h. */
#include "sys/cpus.h"

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Room for two 64-bit numbers, each with a separator. */
#define QUOTA_TEXT_SIZE 64

/* ---- Parsing ---- */

/* Whether the comma-separated @list has "cpu" itself, rather than "cpuset" or "cpuacct". */
static bool lists_cpu(char *list)
{
	while (list) {
		if (strcmp(strsep(&list, ","), "cpu") == 0)
			return true;
	}
	return false;
}

/* "ID:CONTROLLERS:PATH", where version 2 names no controllers and a path may contain colons. */
enum cgroup_version cpus_parse_group(char *line, const char **cgroup)
{
	char *rest = strsep(&line, "\n");
	const char *id = strsep(&rest, ":");
	char *controllers = strsep(&rest, ":");

	if (!rest || rest[0] != '/')
		return CGROUP_NONE;
	*cgroup = rest;
	if (strcmp(id, "0") == 0 && !controllers[0])
		return CGROUP_V2;
	return lists_cpu(controllers) ? CGROUP_V1 : CGROUP_NONE;
}

/* The kernel writes a space in a mount's path as \040, and so on. */
static const char *unescape(char *path)
{
	char *to = path;

	for (const char *from = path; *from; to++) {
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return path;
}

/* Takes @count fields off @rest, and returns the last of them, or NULL if there are too few. */
static char *take_fields(char **rest, int count)
{
	char *field = NULL;

	while (count--)
		field = strsep(rest, " ");
	return field;
}

/* "ID PARENT DEVICE TOP POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS" */
enum cgroup_version cpus_parse_mount(char *line, struct cgroup_mount *mount)
{
	char *rest = strsep(&line, "\n");
	char *top = take_fields(&rest, 4);
	char *point = take_fields(&rest, 1);
	const char *type;

	rest = rest ? strstr(rest, " - ") : NULL;
	if (!rest)
		return CGROUP_NONE;
	rest += strlen(" - ");
	type = take_fields(&rest, 1);
	mount->top = unescape(top);
	mount->point = unescape(point);
	if (strcmp(type, "cgroup2") == 0)
		return CGROUP_V2;
	if (strcmp(type, "cgroup") == 0 && lists_cpu(take_fields(&rest, 2)))
		return CGROUP_V1;
	return CGROUP_NONE;
}

unsigned int cpus_parse_quota(const char *text)
{
	char *rest;
	long long quota = strtoll(text, &rest, 10);
	long long period = strtoll(rest, NULL, 10);
	long long cpus;

	if (quota <= 0 || period <= 0)
		return CPUS_UNLIMITED;
	cpus = (quota - 1) / period + 1;
	return cpus < CPUS_UNLIMITED ? (unsigned int)cpus : CPUS_UNLIMITED;
}

/* ---- The cgroup's quota ---- */

static unsigned int fewer(unsigned int a, unsigned int b)
{
	return a < b ? a : b;
}

static FILE *open_in(const char *folder, const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= (int)sizeof(path))
		return NULL;
	/* Close-on-exec, and no cancellation point. */
	return fopen(path, "rec");
}

/* Adds to @text as much of a file as fits, if it can be read. */
static void append_file(char text[QUOTA_TEXT_SIZE], const char *folder, const char *name)
{
	FILE *file = open_in(folder, name);
	size_t length = strlen(text);

	if (!file)
		return;
	length += fread(text + length, 1, QUOTA_TEXT_SIZE - 1 - length, file);
	text[length] = '\0';
	(void)fclose(file);
}

static unsigned int quota_of_folder(const char *folder, enum cgroup_version version)
{
	char text[QUOTA_TEXT_SIZE] = "";

	if (version == CGROUP_V2) {
		append_file(text, folder, "cpu.max");
	} else {
		/* The first file's newline separates the two numbers. */
		append_file(text, folder, "cpu.cfs_quota_us");
		append_file(text, folder, "cpu.cfs_period_us");
	}
	return cpus_parse_quota(text);
}

/* What is left of @path below @folder: "" or "/...". NULL if it is not in there. */
static const char *path_below(const char *folder, const char *path)
{
	size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	if (strncmp(folder, path, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* The tightest quota from @cgroup up to the mount's top, or zero if the mount does not show it. */
static unsigned int quota_in_mount(const char *root, const struct cgroup_mount *mount,
				   const char *cgroup, enum cgroup_version version)
{
	const char *below = path_below(mount->top, cgroup);
	unsigned int cpus = CPUS_UNLIMITED;
	char folder[PATH_MAX];
	char *slash;
	int length;

	/* A cgroup outside our cgroup namespace is shown as "/../NAME". */
	if (!below || path_below("/..", below))
		return 0;
	length = snprintf(folder, sizeof(folder), "%s%s%s", root, mount->point, below);
	if (length >= (int)sizeof(folder) || access(folder, F_OK) != 0)
		return 0;
	do {
		cpus = fewer(cpus, quota_of_folder(folder, version));
		slash = strrchr(folder + length - strlen(below), '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return cpus;
}

/* Stops at the first mount that shows @cgroup, as a host may have thousands. */
static unsigned int quota_of_cgroup(const char *root, const char *cgroup,
				    enum cgroup_version version)
{
	FILE *file = open_in(root, "proc/self/mountinfo");
	struct cgroup_mount mount;
	unsigned int cpus = 0;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return CPUS_UNLIMITED;
	while (!cpus && getline(&line, &size, file) > 0) {
		if (cpus_parse_mount(line, &mount) == version)
			cpus = quota_in_mount(root, &mount, cgroup, version);
	}
	free(line);
	(void)fclose(file);
	return cpus ? cpus : CPUS_UNLIMITED;
}

unsigned int cpus_quota(const char *root)
{
	FILE *file = open_in(root, "proc/self/cgroup");
	enum cgroup_version version = CGROUP_NONE;
	unsigned int cpus = CPUS_UNLIMITED;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return CPUS_UNLIMITED;
	/* The controller is in one hierarchy only: if that is a version 1, stop there. */
	while (version != CGROUP_V1 && getline(&line, &size, file) > 0) {
		const char *cgroup;

		version = cpus_parse_group(line, &cgroup);
		if (version != CGROUP_NONE)
			cpus = quota_of_cgroup(root, cgroup, version);
	}
	free(line);
	(void)fclose(file);
	return cpus;
}

/* ---- The affinity mask ---- */

/* The CPUs in the calling thread's mask, or a negative errno: -EINVAL if @bits is too few. */
static int count_affinity(size_t bits)
{
	size_t size = CPU_ALLOC_SIZE(bits);
	cpu_set_t *mask = malloc(size);
	int count;

	if (!mask)
		return -ENOMEM;
	count = sched_getaffinity(0, size, mask) == 0 ? CPU_COUNT_S(size, mask) : -errno;
	free(mask);
	return count;
}

static unsigned int allowed_cpus(void)
{
	long count = -EINVAL;

	/* The bound is for a sandbox that answers -EINVAL to every size. */
	for (size_t bits = CPU_SETSIZE; count == -EINVAL && bits <= 1U << 24; bits *= 2)
		count = count_affinity(bits);
	if (count < 1)
		count = sysconf(_SC_NPROCESSORS_ONLN);
	return count < 1 ? 1 : (unsigned int)count;
}

unsigned int cpus_usable(void)
{
	unsigned int allowed = allowed_cpus();

	return allowed == 1 ? 1 : fewer(allowed, cpus_quota(""));
}
