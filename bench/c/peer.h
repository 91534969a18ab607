/* SPDX-License-Identifier: MIT */
/*
 * What a C or C++ driver gives to the workloads. Drivers are built with link-time optimisation,
 * which makes the calls through `peer` direct.
 */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "forks.h"

#ifdef __cplusplus
extern "C" {
#endif

#define US INT64_C(1000)
#define MS (1000 * US)
#define SEC (1000 * MS)
#define FAR (30 * SEC)	/* never reached in a run; the only delay that .rearm is given */
#define NEAR (100 * MS) /* the longest delay in `fire`, and every delay in `one-delay` */

#define STRANDS 1000
#define JOBS 64	 /* in flight, in `offload` */
#define PAIRS 64 /* at most, in `resume` */
#define LOOPS 2	 /* likewise */

/*
 * A "timer" is the struct or handle that the library's caller keeps for each. A driver leaves out
 * what its library cannot do, and then has no figure in the workloads that need it.
 */
struct peer {
	void (*start)(int workers);
	void (*stop)(void); /* timers may still be pending */

	size_t timer_size;
	void (*prepare)(void *timer); /* optional: once for a zeroed timer, and not timed */
	void (*arm)(void *timer, int64_t delay); /* it is idle */
	void (*arm_near)(void *timer); /* optional: a better way, if every delay is NEAR */
	void (*cancel)(void *timer);   /* it is pending */
	void (*rearm)(void *timer, int64_t delay); /* it is pending */
	void (*submit)(void *timer);		   /* it is idle */
	void (*run_for)(int64_t duration);	   /* only if single-threaded: runs the loop */

	void (*spawn)(intptr_t levels); /* submits a task that calls spawned() */
	void (*help)(void);		/* optional: runs tasks on this thread until none is left */
	void (*open_strands)(void);
	void (*post)(intptr_t strand); /* a task that calls posted(), in its strand's turn */

	void (*turn)(bool may_sleep);  /* of a loop, with one poll */
	void (*check_timers)(void);    /* the timers' part: what is due, and how long to sleep */
	void (*offload)(intptr_t job); /* fired() on a worker, and then offloaded() on the loop */

	const struct forker *forker;

	/* Player i is a task on loop i % @loops, whose partner is i ^ 1. The even ones begin. */
	void (*start_players)(int players, int loops);
	void (*run_players)(intptr_t loop); /* on this thread, until they have ended */
};

extern const struct peer peer;

/* Every timer's callback and every submitted task calls this. */
void fired(void *timer);

void spawned(intptr_t levels);
void posted(intptr_t strand);
void offloaded(intptr_t job);

/* After pass_ball() a player resumes its partner. Then it suspends, or on false it ends. */
bool has_ball(intptr_t player);
bool pass_ball(intptr_t player);

/* Ends the program with @problem unless @ok. */
void require(bool ok, const char *problem);

#ifdef __cplusplus
}
#endif

#endif
