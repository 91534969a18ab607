/* SPDX-License-Identifier: MIT */
/* All that the demo prints. */
#include <inttypes.h>
#include <stdio.h>

#include "demo.h"

struct chime_stats current_stats(void)
{
	struct chime_stats stats;

	check(chime_get_stats(pool, &stats), "chime_get_stats");
	return stats;
}

void report_start(void)
{
	struct chime_stats stats = current_stats();

	printf("chime %s, back end %s, %" PRIu32 " workers, %" PRId64 " ms of slack\n",
	       chime_version(), stats.backend == CHIME_BACKEND_URING ? "io_uring" : "futex",
	       stats.workers, SLACK / CHIME_MS);
	printf("%d threads reset and cancel the timeouts of %d connections; %d more time out.\n\n",
	       THREADS, CONNECTIONS, SILENT_CONNECTIONS);
}

int report_progress(void *began)
{
	struct chime_stats stats = current_stats();
	int64_t elapsed = chime_now(pool) - *(int64_t *)began;

	printf("  %.1f s  %8" PRIu64 " pending  %8" PRIu64 " cancelled  %6" PRIu64 " expired\n",
	       (double)elapsed / CHIME_SEC, stats.pending, stats.cancelled, stats.completed);
	return 0;
}

void report_costs(const struct counters *counters, const struct chime_stats *when_full)
{
	static const char *const names[OPERATIONS] = { "arm", "reset", "cancel" };

	printf("\nCost, in the caller's CPU time, with cache misses and reading the clock\n");
	for (int i = 0; i < OPERATIONS; i++) {
		const struct cost *cost = &counters->costs[i];

		printf("  %-6s %5.0f ns a call  (%" PRId64 " calls)\n", names[i],
		       (double)cost->cpu_time / (double)cost->calls, cost->calls);
	}
	printf("  memory %5.1f bytes a timer, and %zu for its id\n",
	       (double)when_full->bytes / (double)when_full->pending, sizeof(chime_id));
}

static void print_bar(const char *relation, int bucket, uint64_t count, uint64_t total)
{
	static const char bar[] = "########################################";
	int length = (int)((count * (sizeof(bar) - 1) + total / 2) / total);

	printf("  %-5s %5d us %6" PRIu64 " %.*s\n", relation, 1 << bucket, count, length, bar);
}

/* Two of the pool's buckets make a line, and the ends are gathered up. */
void report_lateness(const struct chime_stats *stats)
{
	enum {
		FIRST = 4,
		LAST = 14
	};
	uint64_t total = 0, shown = 0, below = 0;

	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		total += stats->lateness[i];
	if (!total)
		return;
	printf("\nLateness of %" PRIu64 " runs, %.0f us on average; they shared %" PRIu64
	       " wake-ups\n",
	       total, (double)stats->lateness_sum / (double)total / CHIME_US, stats->wakeups);
	for (int i = 0; i <= LAST; i++) {
		below += stats->lateness[i];
		if (i >= FIRST && i % 2 == 0) {
			print_bar("under", i, below - shown, total);
			shown = below;
		}
	}
	print_bar("from", LAST, total - shown, total);
}

/* The one task that the counters leave out is the periodic report, which the shutdown drops. */
bool report_balance(const struct counters *counters, const struct chime_stats *stats)
{
	uint64_t ended = stats->completed + stats->failed + stats->cancelled + stats->dropped;
	bool agrees = stats->accepted == (uint64_t)counters->costs[ARM].calls + 1 &&
		      stats->cancelled == (uint64_t)counters->costs[CANCEL].calls &&
		      stats->completed == (uint64_t)counters->expired;

	printf("\naccepted %" PRIu64 " %s ended %" PRIu64, stats->accepted,
	       stats->accepted == ended ? "=" : "!=", ended);
	printf(" (%" PRIu64 " expired, %" PRIu64 " cancelled, %" PRIu64 " dropped at shutdown)\n",
	       stats->completed, stats->cancelled, stats->dropped);
	printf("%" PRId64 " ran early\n", counters->early);
	if (!agrees)
		printf("The pool's counts differ from the demo's own.\n");
	return agrees && stats->accepted == ended && !counters->early;
}
