/* SPDX-License-Identifier: MIT */
/* The CPU time of the threads that a pool with no size has beside its workers: its monitor. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backlog.h"
#include "patterns.h"

#define SETTLE (100 * MS)

static _Atomic pid_t workers[CHIME_WORKERS_MAX]; /* each worker writes the one that it took */
static atomic_int workers_started;

static void note_worker(void *context)
{
	int index = workers_started++;

	(void)context;
	require(index < CHIME_WORKERS_MAX, "too many workers started");
	workers[index] = gettid();
}

static bool is_worker(pid_t thread)
{
	for (int i = 0; i < workers_started; i++)
		if (workers[i] == thread)
			return true;
	return false;
}

static int64_t thread_cpu_ns(pid_t thread)
{
	char path[64], line[128];

	snprintf(path, sizeof(path), "/proc/self/task/%d/schedstat", thread);

	FILE *file = fopen(path, "re");

	require(file && fgets(line, sizeof(line), file), "cannot read a thread's schedstat");
	fclose(file);
	return strtoll(line, NULL, 10);
}

/* Of every thread but this one and the workers. */
static int64_t others_cpu_ns(void)
{
	DIR *threads = opendir("/proc/self/task");
	int64_t sum = 0;

	require(threads, "cannot list the threads");
	for (struct dirent *entry; (entry = readdir(threads));) {
		pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

		if (thread && thread != gettid() && !is_worker(thread))
			sum += thread_cpu_ns(thread);
	}
	closedir(threads);
	return sum;
}

static double us_a_second(int64_t duration)
{
	sleep_ns(SETTLE);

	int64_t wall = now_ns(), cpu = others_cpu_ns();

	sleep_ns(duration);
	return 1e6 * (double)(others_cpu_ns() - cpu) / (double)(now_ns() - wall);
}

/* For @ms while no worker is ever free, and for as long again once the pool is idle. */
void monitor(int ms)
{
	chime_destroy(pool);
	require(!chime_create(&(struct chime_config){ .worker_start = note_worker }, &pool),
		"cannot create the pool");
	backlog_start();
	report("busy_us", us_a_second(ms * MS));
	backlog_stop();
	report("idle_us", us_a_second(ms * MS));
}
