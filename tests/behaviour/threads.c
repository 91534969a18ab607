/* SPDX-License-Identifier: MIT */
#include "behaviour.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void count_thread(struct census *census, long thread, const char *prefix)
{
	char path[64], line[256];
	FILE *status;

	snprintf(path, sizeof(path), "/proc/self/task/%ld/status", thread);
	status = fopen(path, "re");
	if (!status)
		return; /* it has just exited */
	while (fgets(line, sizeof(line), status)) {
		const char *value = strchr(line, '\t');

		if (!value)
			continue;
		if (starts_with(line, "Name:") && !starts_with(value + 1, prefix))
			break;
		if (starts_with(line, "State:")) {
			census->threads++;
			census->awake += value[1] != 'S';
		}
		if (strstr(line, "ctxt_switches:"))
			census->switches += strtol(value, NULL, 10);
	}
	fclose(status);
}

struct census take_census(const char *prefix)
{
	struct census census = { 0 };
	DIR *threads = opendir("/proc/self/task");

	if (!threads) {
		cr_assert_fail("cannot list /proc/self/task: %s", strerror(errno));
		return census;
	}
	for (const struct dirent *entry; (entry = readdir(threads));) {
		const long thread = strtol(entry->d_name, NULL, 10);

		if (thread && thread != gettid())
			count_thread(&census, thread, prefix);
	}
	closedir(threads);
	return census;
}

/* One census is no snapshot: a thread that it has passed may be woken by one that it has not. */
static bool sleep_through(const char *prefix, int64_t span)
{
	const struct census first = take_census(prefix);
	struct census second;

	if (span)
		pause_for(span);
	second = take_census(prefix);
	return !first.awake && !second.awake && first.threads == second.threads &&
	       first.switches == second.switches;
}

void await_quiet(void)
{
	EVENTUALLY(sleep_through("", 0));
}

void await_silence(const char *prefix)
{
	EVENTUALLY(take_census(prefix).threads && sleep_through(prefix, 150 * CHIME_MS));
}

int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
}
