/* SPDX-License-Identifier: MIT */
/* Taking pending tasks out of a shard. For the holder of the token, unless it says otherwise. */
#ifndef CHIME_STORE_CLAIM_H
#define CHIME_STORE_CLAIM_H

#include "store/filing.h"

#pragma GCC visibility push(hidden)

/* What the caller wants, and then what it got. */
struct claim {
	bool before_cutoff; /* only tasks that are older than the latest chime_run() call */
	struct slot *slot;  /* the caller's, once a claim has returned true */
	uint64_t state;	    /* its new state */
	int64_t due;	    /* if it is a timer */
};

/* The earliest timer, if it is due by @limit; or a queued task that it must not pass. */
bool claim_timer(struct shard *shard, int64_t limit, struct claim *claim);

bool claim_queued(struct shard *shard, struct claim *claim);

/* A queued task as it was seen. Changing that very state claims it, and needs no token. */
struct noted {
	struct slot *slot;
	chime_id id;
	uint64_t state;
};

/* Up to @most of the oldest, but never the newest: has_queued must stay true after them. */
uint32_t claim_list_queued(struct shard *shard, struct noted *tasks, uint32_t most);

/* The oldest pending task in the queue but for @skip, or else the newest. NULL if there is none. */
struct slot *claim_peek_queued(struct shard *shard, uint32_t skip);

/* The earliest pending timer, or NULL, however many entries must be corrected to find it. */
struct slot *claim_peek_timer(struct shard *shard);

/* Does a bounded amount of work toward a published deadline that is exact. */
void claim_settle(struct shard *shard);

/* Brings what claim_timer() will touch, for the same @limit, into the cache. */
void claim_warm_up(struct shard *shard, int64_t limit);

/* Without the token, as chime_run() starts: what has been scheduled so far is not too new. */
void claim_move_cutoff(struct shard *shard);

/* Without the token: puts back the timers that were set aside as too new. */
void claim_restore_aside(struct shard *shard);

#pragma GCC visibility pop

#endif /* CHIME_STORE_CLAIM_H */
