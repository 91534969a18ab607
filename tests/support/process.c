/* SPDX-License-Identifier: MIT */
#include "process.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RING_NAME "[io_uring]"

static FILE *open_to_read(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		cr_assert_fail("cannot open %s: %s", path, strerror(errno));
	return file;
}

int64_t read_number(const char *path, const char *label)
{
	FILE *file = open_to_read(path);
	bool found = false;
	char line[256];

	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, label, strlen(label)) == 0;
	fclose(file);
	if (!found)
		cr_assert_fail("%s has no %s", path, label);
	return strtoll(line + strlen(label), NULL, 10);
}

bool write_file(const char *path, const char *text)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	bool taken;

	if (fd < 0)
		return false;
	taken = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
	close(fd);
	return taken;
}

int count_threads(void)
{
	return (int)read_number("/proc/self/status", "Threads:");
}

static bool is_awake(const char *stat_path)
{
	FILE *file = fopen(stat_path, "re");
	char line[256];
	bool awake;

	if (!file) /* It has exited since. */
		return false;
	awake = fgets(line, sizeof(line), file) && strstr(line, ") R ");
	fclose(file);
	return awake;
}

int count_threads_awake(void)
{
	int count = 0;
	glob_t threads;

	ASSERT_EQ(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
	for (size_t i = 0; i < threads.gl_pathc; i++)
		count += is_awake(threads.gl_pathv[i]);
	globfree(&threads);
	return count;
}

static int count_descriptors_of(const char *kind)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	ASSERT_EQ(!folder, false);
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		char target[PATH_MAX] = "";

		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0)
			count += strstr(target, kind) != NULL;
	}
	if (folder)
		closedir(folder);
	return count;
}

int count_descriptors(void)
{
	return count_descriptors_of("");
}

/* An open ring has no descriptor, but two mappings: its queues, and its entries. */
int count_rings(void)
{
	return count_descriptors_of(RING_NAME) + count_ring_mappings() / 2;
}

int count_ring_mappings(void)
{
	FILE *file = open_to_read("/proc/self/maps");
	char line[PATH_MAX];
	int count = 0;

	while (fgets(line, sizeof(line), file))
		count += strstr(line, RING_NAME) != NULL;
	fclose(file);
	return count;
}

/* From the page tables: the counters behind /proc/self/status may lag by megabytes. */
int64_t resident_bytes(void)
{
	return read_number("/proc/self/smaps_rollup", "Anonymous:") * KIB;
}

int64_t mapped_bytes(void)
{
	return read_number("/proc/self/status", "VmSize:") * KIB;
}
