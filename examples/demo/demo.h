/* SPDX-License-Identifier: MIT */
#ifndef DEMO_H
#define DEMO_H

#include <chime.h>
#include <pthread.h>

#include "../check.h"

#define THREADS 4
#define CONNECTIONS 1000000	 /* that keep talking */
#define SILENT_CONNECTIONS 50000 /* that say nothing, and so time out */
#define DURATION (3 * CHIME_SEC)
#define SLACK CHIME_MS /* how late a timeout may be, to share a wake-up */

extern struct chime_pool *pool; /* set before any thread starts */

enum operation {
	ARM,
	RESET,
	CANCEL,
	OPERATIONS
};

struct cost {
	int64_t calls, cpu_time;
};

/* What the program counted itself, to check the pool's figures against. */
struct counters {
	struct cost costs[OPERATIONS];
	int64_t expired, early;
};

/* traffic.c: the server's threads. Start returns once every timeout is pending. */
void traffic_start(void);
void traffic_finish(struct counters *counters);
void count_expiries(struct counters *counters); /* once the pool has terminated */

/* report.c */
struct chime_stats current_stats(void);
void report_start(void);
int report_progress(void *began);
void report_costs(const struct counters *counters, const struct chime_stats *when_full);
void report_lateness(const struct chime_stats *stats);
bool report_balance(const struct counters *counters, const struct chime_stats *stats);

#endif
