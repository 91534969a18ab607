/* SPDX-License-Identifier: MIT */
#include "sys/park.h"

#include "sys/futex.h"
#include "sys/ring.h"

/* A futex cannot follow a suspend, nor watch two clocks at once. A timerfd can. */
static bool wait_on_alarm(struct park *park, uint32_t seen, clockid_t clock, int64_t deadline,
			  int64_t limit)
{
	if (!atomic_load(&park->has_alarm)) {
		if (alarm_open(&park->alarm, clock))
			return false;
		/* Pairs with park_wake(): it sees the alarm, or we see the new word. */
		atomic_store(&park->has_alarm, true);
	}
	alarm_hush(&park->alarm);
	alarm_set(&park->alarm, deadline);
	if (atomic_load(&park->word) == seen)
		alarm_wait(&park->alarm, limit);
	return true;
}

static bool wait_in_ring(struct park *park, struct ring *ring, uint32_t seen, clockid_t clock,
			 int64_t deadline, int64_t limit)
{
	if (deadline == CHIME_FOREVER)
		return ring_wait(ring, &park->word, seen, CLOCK_MONOTONIC, limit);
	/* If the clock steps back, it is the limit that suffers: only a keep-alive runs long. */
	deadline = time_min(deadline, time_convert(limit, CLOCK_MONOTONIC, clock));
	return ring_wait(ring, &park->word, seen, clock, deadline);
}

void park_wait(struct park *park, struct ring *ring, uint32_t seen, clockid_t clock,
	       int64_t deadline, int64_t limit)
{
	if (ring && wait_in_ring(park, ring, seen, clock, deadline, limit))
		return;
	if (clock != CLOCK_MONOTONIC && deadline != CHIME_FOREVER &&
	    wait_on_alarm(park, seen, clock, deadline, limit))
		return;
	futex_wait(&park->word, seen,
		   time_min(limit, time_convert(deadline, clock, CLOCK_MONOTONIC)));
}

void park_wake(struct park *park)
{
	/* All, since a ring that broke may have left a wait behind. */
	futex_wake(&park->word, INT_MAX);
	/* Pairs with wait_on_alarm(). */
	if (atomic_load(&park->has_alarm))
		alarm_ring(&park->alarm);
}

void park_destroy(struct park *park)
{
	if (atomic_load(&park->has_alarm))
		alarm_close(&park->alarm);
}
