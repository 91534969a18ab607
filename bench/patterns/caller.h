/* SPDX-License-Identifier: MIT */
/*
 * Threads that call the pool in a loop. They are measured twice: first as a whole, for the mean,
 * and then call by call, for the tail, because reading the clock costs as much as a call.
 */
#ifndef BENCH_CALLER_H
#define BENCH_CALLER_H

#include "patterns.h"

#define BATCH 256

struct caller;

struct call_pattern {
	const char *name;
	chime_id (*arm)(struct caller *caller);
	void (*batch)(struct caller *caller); /* makes and counts BATCH operations */
	bool may_expire;
};

/* [fixed] set before the thread starts   [own] its thread only, until that is joined */
struct caller {
	struct counter operations;	    /* [own] adds; the main thread reads */
	const struct call_pattern *pattern; /* [fixed] */
	pthread_t thread;		    /* the main thread only */
	int index;			    /* [fixed] */
	int count;			    /* [fixed] how many timers it keeps pending */
	chime_id *ids;			    /* [own] */
	uint64_t seed;			    /* [own] */
	int64_t now;		/* [own] read once a batch, as an event loop does once a turn */
	int64_t last_deadline;	/* [own] */
	bool timing;		/* [own] */
	struct histogram calls; /* [own] */
};

/* These go round each single call. */
int64_t call_begins(const struct caller *caller);
void call_ended(struct caller *caller, int64_t began);

chime_id caller_arm(struct caller *caller);
void caller_cancel(struct caller *caller, chime_id id);
chime_id *caller_random_id(struct caller *caller);

/* Runs @pattern on @threads threads, which share out @pending timers, and reports. */
void callers_run(const struct call_pattern *pattern, int pending, int threads);

#endif
