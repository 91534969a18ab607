/* SPDX-License-Identifier: MIT */
/*
 * What a C or C++ driver gives to workloads.c. Drivers are built with link-time optimisation,
 * which makes the calls through `peer` direct.
 */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define US INT64_C(1000)
#define MS (1000 * US)
#define SEC (1000 * MS)
#define FAR (30 * SEC) /* never reached in a run; the only delay that .rearm is given */

/* A "timer" is the struct or handle that the library's caller keeps for each. */
struct peer {
	size_t timer_size;
	void (*start)(int workers);
	void (*prepare)(void *timer); /* optional: once for a zeroed timer, and not timed */
	void (*arm)(void *timer, int64_t delay);   /* it is idle */
	void (*cancel)(void *timer);		   /* it is pending */
	void (*rearm)(void *timer, int64_t delay); /* it is pending */
	void (*submit)(void *timer);		   /* optional; it is idle */
	void (*run_for)(int64_t duration);	   /* only if single-threaded: runs the loop */
	void (*stop)(void);			   /* timers may still be pending */
};

extern const struct peer peer;

/* Every timer's callback and every submitted task calls this. */
void fired(void *timer);

/* Ends the program with @problem unless @ok. */
void require(bool ok, const char *problem);

#ifdef __cplusplus
}
#endif

#endif
