/* SPDX-License-Identifier: MIT */
#include "sys/parker.h"

#include "sys/futex.h"
#include "sys/ring.h"

/* NULL if all are taken, or if there is no descriptor to be had. */
static struct parker_alarm *take_alarm(struct parker_alarms *alarms, clockid_t clock)
{
	for (int i = 0; i < PARKER_ALARMS; i++) {
		struct parker_alarm *shared = &alarms->all[i];

		if (atomic_exchange(&shared->is_taken, true))
			continue;
		shared->is_open = shared->is_open || !alarm_open(&shared->alarm, clock);
		if (shared->is_open)
			return shared;
		atomic_store(&shared->is_taken, false);
	}
	return NULL;
}

/*
 * A futex cannot follow a suspend, nor watch two clocks at once. A timerfd can. A slow waker may
 * signal an alarm that has passed to another sleeper, who then wakes for no reason.
 */
static bool wait_on_alarm(struct parker *parker, uint32_t seen, clockid_t clock, int64_t deadline,
			  int64_t limit)
{
	struct parker_alarm *shared = take_alarm(parker->alarms, clock);

	if (!shared)
		return false;
	alarm_clear(&shared->alarm);
	alarm_set(&shared->alarm, deadline);
	/* Pairs with parker_wake(): it sees the alarm, or we see the new word. */
	atomic_store(&parker->alarm, &shared->alarm);
	if (atomic_load(&parker->word) == seen)
		alarm_wait(&shared->alarm, limit);
	atomic_store(&parker->alarm, NULL);
	atomic_store(&shared->is_taken, false);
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
	/* Pairs with wait_on_alarm(). */
	struct alarm *alarm = atomic_load(&parker->alarm);

	/* All, since a ring leaves its wait in place, and the last occupant's may be there too. */
	futex_wake(&parker->word, INT_MAX);
	if (alarm)
		alarm_signal(alarm);
}

void parker_alarms_close(struct parker_alarms *alarms)
{
	for (int i = 0; i < PARKER_ALARMS; i++)
		if (alarms->all[i].is_open)
			alarm_close(&alarms->all[i].alarm);
}
