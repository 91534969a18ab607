/* SPDX-License-Identifier: MIT */
/* The parsers of /proc/self/cgroup, /proc/self/mountinfo and cpu.max, on any text. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "sys/cpus.h"

static char *copy(const char *text)
{
	char *line = strdup(text);

	require(line, "out of memory");
	return line;
}

static void try_group(const char *text)
{
	char *line = copy(text);
	const char *group;

	if (cpus_parse_group(line, "cpu", &group) != CGROUP_NONE)
		require(group[0] == '/' && !strchr(group, '\n') && strstr(text, group),
			"the group is not a path from the line");
	free(line);
}

static void try_mount(const char *text)
{
	char *line = copy(text);
	struct cgroup_mount mount;

	if (cpus_parse_mount(line, "cpu", &mount) != CGROUP_NONE)
		require(strstr(text, " - cgroup") &&
				strlen(mount.top) + strlen(mount.point) < strlen(text),
			"the mount is not a cgroup's, or its paths are not from the line");
	free(line);
}

/* Any path, escaped as the kernel does it, comes out as it went in. */
static void try_escaped(const char *path)
{
	struct cgroup_mount mount;
	char *line;
	size_t size;
	FILE *out = open_memstream(&line, &size);

	require(out, "out of memory");
	(void)fputs("30 20 0:26 / /", out);
	for (const char *c = path; *c; c++)
		(void)fprintf(out, strchr(" \t\n\\", *c) ? "\\%03o" : "%c", *c);
	(void)fputs(" rw shared:4 - cgroup2 none rw\n", out);
	require_equal(fclose(out), 0);
	require_equal(cpus_parse_mount(line, "cpu", &mount), CGROUP_V2);
	require_equal(strcmp(mount.point + 1, path), 0);
	free(line);
}

/* The fewest CPUs that can use up the quota. */
static void try_quota(int64_t quota, int64_t period)
{
	char text[48];
	__int128 cpus;

	(void)snprintf(text, sizeof(text), "%" PRId64 " %" PRId64 "\n", quota, period);
	cpus = cpus_parse_quota(text);
	if (quota <= 0 || period <= 0)
		require_equal(cpus, CPUS_UNLIMITED);
	else
		require((cpus - 1) * period < quota &&
				(cpus * period >= quota || cpus == CPUS_UNLIMITED),
			"the wrong count for %s", text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	int64_t numbers[2];

	require(text, "out of memory");
	try_group(text);
	try_mount(text);
	try_escaped(text);
	require(cpus_parse_quota(text) >= 1, "a quota of no CPUs");
	require(cpus_parse_list(text) >= 1, "a list of no CPUs");
	free(text);

	script_open(data, size);
	script_read(numbers, sizeof(numbers));
	try_quota(numbers[0], numbers[1]);
	return 0;
}
