/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "patterns.h"

#define USAGE                                                                                      \
	"usage: PATTERN COUNT THREADS\n"                                                           \
	"any threads: plain at spread descending expiring done periodic reset reset-at\n"          \
	"             three group bounded empty-shards\n"                                          \
	"2 threads:   handoff\n"                                                                   \
	"1 thread:    one-shot-runs periodic-runs timer-chain task-chain one-deadline\n"           \
	"             undisturbed undisturbed-busy postponed postponed-2ms postponed-2ms-busy\n"   \
	"             short-among-long open-groups sleeps wakeups monitor\n"                       \
	"             unbounded-submit bounded-submit blocking-submit submit-beside-timer\n"       \
	"             request forking-request"

static const struct {
	const char *name;
	void (*run)(int count);
} one_thread_patterns[] = {
	{ "one-shot-runs", one_shot_runs },
	{ "periodic-runs", periodic_runs },
	{ "timer-chain", timer_chain },
	{ "task-chain", task_chain },
	{ "one-deadline", one_deadline },
	{ "undisturbed", undisturbed },
	{ "undisturbed-busy", undisturbed_busy },
	{ "postponed", postponed },
	{ "postponed-2ms", postponed_2ms },
	{ "postponed-2ms-busy", postponed_2ms_busy },
	{ "short-among-long", short_among_long },
	{ "sleeps", sleeps },
	{ "wakeups", wakeups },
	{ "unbounded-submit", unbounded_submit },
	{ "submit-beside-timer", submit_beside_timer },
	{ "bounded-submit", bounded_submit },
	{ "blocking-submit", blocking_submit },
	{ "request", plain_requests },
	{ "forking-request", forking_requests },
	{ "monitor", monitor },
#ifndef NO_GROUPS
	{ "open-groups", open_groups },
#endif
};

struct chime_pool *pool;

int count_run(void *arg)
{
	(void)arg;
	callbacks_count_one();
	return 0;
}

chime_id accepted(chime_id id)
{
	require(id > 0, "the pool refused a timer");
	return id;
}

void await_runs(int64_t total)
{
	for (int64_t limit = now_ns() + 20 * SEC; callbacks_total() < total; sleep_ns(MS))
		require(now_ns() < limit, "callbacks are missing");
}

static void create_pool(struct chime_config config)
{
	if (!config.core_workers)
		config.core_workers = workers_wanted();
	config.flags |= CHIME_PRESTART;
	require(!chime_create(&config, &pool), "cannot create the pool");
}

void recreate_pool(struct chime_config config)
{
	chime_destroy(pool);
	create_pool(config);
}

static bool run_one_thread_pattern(const char *name, int count)
{
	for (size_t i = 0; i < sizeof(one_thread_patterns) / sizeof(*one_thread_patterns); i++) {
		if (!strcmp(name, one_thread_patterns[i].name)) {
			one_thread_patterns[i].run(count);
			return true;
		}
	}
	return false;
}

static bool run_pattern(const char *name, int count, int threads)
{
#ifdef NO_GROUPS
	/* Before there were groups, a waiting worker did not run the task that it awaited. */
	if (!strcmp(name, "group") || !strcmp(name, "open-groups") ||
	    !strcmp(name, "forking-request"))
		return true;
#endif
	if (!strcmp(name, "empty-shards")) {
		empty_shards(count, threads);
		return true;
	}
	if (!strcmp(name, "bounded")) {
		recreate_pool((struct chime_config){ .queue_capacity = count });
		return run_call_pattern("plain", count, threads);
	}
	return run_call_pattern(name, count, threads) ||
	       (threads == 1 && run_one_thread_pattern(name, count));
}

int main(int argc, char **argv)
{
	callbacks_init(workers_wanted());
	create_pool((struct chime_config){ 0 });
	require(argc == 4 &&
			run_pattern(argv[1], positive_number(argv[2]), positive_number(argv[3])),
		USAGE);
	chime_destroy(pool);
	return 0;
}
