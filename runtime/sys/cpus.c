/* SPDX-License-Identifier: MIT */
/* See cpus.h. */
#include "sys/cpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_SIZE 1024

/* ---- Parsing ---- */

/* Whether the comma-separated @list has @name as a whole word. */
static bool lists(char *list, const char *name)
{
	while (list) {
		if (strcmp(strsep(&list, ","), name) == 0)
			return true;
	}
	return false;
}

/* "ID:CONTROLLERS:PATH", where version 2 names no controllers and a path may contain colons. */
enum cgroup_version cpus_parse_group(char *line, const char *controller, const char **cgroup)
{
	char *rest = strsep(&line, "\n");
	const char *id = strsep(&rest, ":");
	char *controllers = strsep(&rest, ":");

	if (!rest || rest[0] != '/')
		return CGROUP_NONE;
	*cgroup = rest;
	if (strcmp(id, "0") == 0 && !controllers[0])
		return CGROUP_V2;
	return lists(controllers, controller) ? CGROUP_V1 : CGROUP_NONE;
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
enum cgroup_version cpus_parse_mount(char *line, const char *controller, struct cgroup_mount *mount)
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
	if (strcmp(type, "cgroup") == 0 && lists(take_fields(&rest, 2), controller))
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

unsigned int cpus_parse_list(const char *text)
{
	unsigned int count = 0;

	for (char *rest; *text >= '0' && *text <= '9'; text = rest + (*rest == ',')) {
		unsigned long first = strtoul(text, &rest, 10);
		unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;

		count += (unsigned int)(last - first + 1);
	}
	return count ? count : CPUS_UNLIMITED;
}

/* ---- Cgroups ---- */

/* A controller that bounds the CPUs, and how to read one cgroup's bound from its folder. */
struct controller {
	const char *name;
	unsigned int (*read)(const char *folder, enum cgroup_version version);
};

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
static void append_file(char text[TEXT_SIZE], const char *folder, const char *name)
{
	FILE *file = open_in(folder, name);
	size_t length = strlen(text);

	if (!file)
		return;
	length += fread(text + length, 1, TEXT_SIZE - 1 - length, file);
	text[length] = '\0';
	(void)fclose(file);
}

static unsigned int quota_of_folder(const char *folder, enum cgroup_version version)
{
	char text[TEXT_SIZE] = "";

	if (version == CGROUP_V2) {
		append_file(text, folder, "cpu.max");
	} else {
		/* The first file's newline separates the two numbers. */
		append_file(text, folder, "cpu.cfs_quota_us");
		append_file(text, folder, "cpu.cfs_period_us");
	}
	return cpus_parse_quota(text);
}

static unsigned int count_listed(const char *folder, const char *name)
{
	char text[TEXT_SIZE] = "";

	append_file(text, folder, name);
	return strlen(text) < TEXT_SIZE - 1 ? cpus_parse_list(text) : CPUS_UNLIMITED;
}

static unsigned int cpuset_of_folder(const char *folder, enum cgroup_version version)
{
	return count_listed(folder, version == CGROUP_V2 ? "cpuset.cpus.effective"
							 : "cpuset.effective_cpus");
}

/* What is left of @path below @folder: "" or "/...". NULL if it is not in there. */
static const char *path_below(const char *folder, const char *path)
{
	size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	if (strncmp(folder, path, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* The tightest bound from @cgroup up to the mount's top, or zero if the mount does not show it. */
static unsigned int bound_in_mount(const char *root, const struct cgroup_mount *mount,
				   const char *cgroup, enum cgroup_version version,
				   struct controller controller)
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
		cpus = fewer(cpus, controller.read(folder, version));
		slash = strrchr(folder + length - strlen(below), '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return cpus;
}

/* Stops at the first mount that shows @cgroup, as a host may have thousands. */
static unsigned int bound_of_cgroup(const char *root, const char *cgroup,
				    enum cgroup_version version, struct controller controller)
{
	FILE *file = open_in(root, "proc/self/mountinfo");
	struct cgroup_mount mount;
	unsigned int cpus = 0;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return CPUS_UNLIMITED;
	while (!cpus && getline(&line, &size, file) > 0) {
		if (cpus_parse_mount(line, controller.name, &mount) == version)
			cpus = bound_in_mount(root, &mount, cgroup, version, controller);
	}
	free(line);
	(void)fclose(file);
	return cpus ? cpus : CPUS_UNLIMITED;
}

static unsigned int bound_of_process(const char *root, struct controller controller)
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

		version = cpus_parse_group(line, controller.name, &cgroup);
		if (version != CGROUP_NONE)
			cpus = bound_of_cgroup(root, cgroup, version, controller);
	}
	free(line);
	(void)fclose(file);
	return cpus;
}

unsigned int cpus_quota(const char *root)
{
	return bound_of_process(root, (struct controller){ "cpu", quota_of_folder });
}

bool cpus_is_pinned(const char *root, unsigned int count)
{
	return count < count_listed(root, "sys/devices/system/cpu/online") &&
	       count < bound_of_process(root, (struct controller){ "cpuset", cpuset_of_folder });
}

/* ---- The affinity mask ---- */

unsigned int cpus_read_affinity(struct affinity *affinity)
{
	memset(affinity, 0, sizeof(*affinity));
	sched_getaffinity(0, sizeof(*affinity), affinity->sets);
	return (unsigned int)CPU_COUNT_S(sizeof(*affinity), affinity->sets);
}

unsigned int cpus_usable(void)
{
	struct affinity affinity;
	long allowed = cpus_read_affinity(&affinity);

	if (!allowed)
		allowed = sysconf(_SC_NPROCESSORS_ONLN);
	return allowed <= 1 ? 1 : fewer((unsigned int)allowed, cpus_quota(""));
}
