/* SPDX-License-Identifier: MIT */
#include "sys/parker.h"

#include "sys/futex.h"
#include "sys/ring.h"

/* A futex cannot follow a suspend, nor watch two clocks at once. A timerfd can. */
static bool wait_on_alarm(struct parker *parker, uint32_t seen, clockid_t clock, int64_t deadline,
			  int64_t limit)
{
	if (!atomic_load(&parker->has_alarm)) {
		if (alarm_open(&parker->alarm, clock))
			return false;
		/* Pairs with parker_wake(): it sees the alarm, or we see the new word. */
		atomic_store(&parker->has_alarm, true);
	}
	alarm_clear(&parker->alarm);
	alarm_set(&parker->alarm, deadline);
	if (atomic_load(&parker->word) == seen)
		alarm_wait(&parker->alarm, limit);
	return true;
}

static bool wait_in_ring(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
			 int64_t deadline, int64_t limit)
{
	if (deadline == CHIME_FOREVER)
		return ring_wait(ring, &parker->word, seen, CLOCK_MONOTONIC, limit);
	/* If the clock steps back, it is the limit that suffers: only a keep-alive runs long. */
	deadline = time_min(deadline, time_convert(limit, CLOCK_MONOTONIC, clock));
	return ring_wait(ring, &parker->word, seen, clock, deadline);
}

void parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
		 int64_t deadline, int64_t limit)
{
	if (ring && wait_in_ring(parker, ring, seen, clock, deadline, limit))
		return;
	if (clock != CLOCK_MONOTONIC && deadline != CHIME_FOREVER &&
	    wait_on_alarm(parker, seen, clock, deadline, limit))
		return;
	futex_wait(&parker->word, seen,
		   time_min(limit, time_convert(deadline, clock, CLOCK_MONOTONIC)));
}

void parker_wake(struct parker *parker)
{
	/* All, since a ring that broke may have left a wait behind. */
	futex_wake(&parker->word, INT_MAX);
	/* Pairs with wait_on_alarm(). */
	if (atomic_load(&parker->has_alarm))
		alarm_signal(&parker->alarm);
}

void parker_destroy(struct parker *parker)
{
	if (atomic_load(&parker->has_alarm))
		alarm_close(&parker->alarm);
}
