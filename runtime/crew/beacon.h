/* SPDX-License-Identifier: MIT */
/* chime_fd(): an event loop's stand-in for a sleeping worker. Any thread may call any of these. */
#ifndef CHIME_CREW_BEACON_H
#define CHIME_CREW_BEACON_H

#include "sys/alarm.h"

#pragma GCC visibility push(hidden)

struct beacon {
	_Atomic int64_t until; /* [any] when it turns readable; TIME_NONE if it has been rung */
	struct alarm alarm;    /* [fixed] */
	int fd;		       /* [fixed] */
};

int beacon_make(clockid_t clock, struct beacon **beacon);
void beacon_free(struct beacon *beacon);

/* Readable at once. */
void beacon_ring(struct beacon *beacon);

/* Readable at @deadline, unless it is set to be sooner. */
void beacon_set_by(struct beacon *beacon, int64_t deadline);

/*
 * Forgets both. The caller must then look at the work, and either ring the beacon or finish with
 * beacon_reset(). Pairs with the producers: they see it cleared, or that look sees their work.
 */
void beacon_clear(struct beacon *beacon);
void beacon_reset(struct beacon *beacon, int64_t deadline);

#pragma GCC visibility pop

#endif /* CHIME_CREW_BEACON_H */
