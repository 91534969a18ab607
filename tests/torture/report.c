/* SPDX-License-Identifier: MIT */
/* Reports a broken promise, and has a watchdog report a hang. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "torture.h"

/* A stage takes a fraction of a second. This leaves room for a busy machine, or an emulator. */
#define HANG_SECONDS 40
#define LOOKS_A_SECOND 20

/* Far more than any round needs, and far fewer than would starve the machine. */
#define MAX_THREADS 1000

/* [main] writes; the watchdog reads. A new stage is released. */
static _Atomic(const char *) current_stage = "starting";
static atomic_uint stages_entered;
static _Atomic(const struct job *) awaited; /* [any] */

static void print_job(const struct job *job)
{
	static const char *const kinds[] = { "queued",	 "one-shot", "periodic", "reusable",
					     "retrying", "sleeper",  "meeter" };
	const struct chime_task *spec = &job->spec;
	struct chime_status status = { 0 };
	int err = this_round.pool ? chime_query(this_round.pool, job_id(job), &status) : 0;

	fprintf(stderr,
		"Job %td, %s, id %#" PRIx64 ": delay %" PRId64 ", period %" PRId64
		", priority %d, flags %#x, %s .done\n",
		job - this_round.jobs, kinds[job->kind], job_id(job), spec->delay, spec->period,
		spec->priority, spec->flags, spec->done ? "with" : "no");
	fprintf(stderr, "  %d of %d runs, %d dones, %d resets, cancel asked %d, granted %d\n",
		peek(job->runs), job->planned, peek(job->dones), peek(job->resets),
		peek(job->cancel_asked), peek(job->cancels));
	fprintf(stderr, "  chime_query() = %d: state %u, deadline %" PRId64 "\n", err, status.state,
		status.deadline);
}

static void print_pool(void)
{
	const struct chime_config *config = &this_round.config;
	struct chime_stats stats;

	fprintf(stderr,
		"Pool: workers %d to %d, flags %#x, keep_alive %" PRId64 ", queue_capacity %" PRId64
		", on_full %u, max_tasks %" PRId64 ", shards %u, clock %u, slack %" PRId64 "\n",
		config->core_workers, config->max_workers, config->flags, config->keep_alive,
		config->queue_capacity, config->on_full, config->max_tasks, config->shards,
		config->clock, config->slack);
	if (chime_get_stats(this_round.pool, &stats))
		return;
	fprintf(stderr,
		"  at %" PRId64 ": phase %u, backend %u, %u workers, %" PRIu64 " pending, %" PRIu64
		" queued, %" PRIu64 " running\n",
		chime_now(this_round.pool), stats.phase, stats.backend, stats.workers,
		stats.pending, stats.queued, stats.running);
	chime_dump(this_round.pool, STDERR_FILENO);
}

void fail(const struct job *job, const char *format, ...)
{
	va_list args;

	/* Never unlocked: one report is enough. */
	flockfile(stderr);
	fprintf(stderr, "FAILED with seed %u (%s), while %s: ", this_round.seed,
		round_kind(this_round.seed), peek(current_stage));
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	if (job)
		print_job(job);
	print_pool();
	abort();
}

void compare(const char *what, int64_t got, int64_t want, const struct job *job, const char *where)
{
	if (got != want)
		fail(job, "%s: %s is %" PRId64 ", and should be %" PRId64, where, what, got, want);
}

void watchdog_enter(const char *stage)
{
	poke(current_stage, stage);
	atomic_fetch_add_explicit(&stages_entered, 1, memory_order_release);
}

void watchdog_awaiting(const struct job *job)
{
	poke(awaited, job);
}

static void check_thread_count(void)
{
	struct stat threads;

	/* That directory has a link for each thread. */
	check(stat("/proc/self/task", &threads) || threads.st_nlink < MAX_THREADS, NULL);
}

static void *watch(void *unused)
{
	unsigned int last = 0;

	for (int stuck = 0; stuck < HANG_SECONDS * LOOKS_A_SECOND;
	     nap(CHIME_SEC / LOOKS_A_SECOND)) {
		unsigned int now = atomic_load_explicit(&stages_entered, memory_order_acquire);

		stuck = now == last ? stuck + 1 : 0;
		last = now;
		check_thread_count();
	}
	fail(peek(awaited), "no progress in %d seconds", HANG_SECONDS);
	return unused;
}

void watchdog_start(void)
{
	check_equal(pthread_detach(spawn(watch, NULL)), 0, NULL);
}
