/* SPDX-License-Identifier: MIT */
/* Making a shard's heap and queue agree with its slots. For the holder of the token. */
#ifndef CHIME_STORE_FILING_H
#define CHIME_STORE_FILING_H

#include "store/inbox.h"

#pragma GCC visibility push(hidden)

void filing_take_arrivals(struct shard *shard);

/* That, and files every slot in the inbox. */
void filing_drain(struct shard *shard);

/* Whether a slot's heap entry is just what it should be, so that it can be claimed by it. */
static inline bool entry_is_exact(uint64_t state)
{
	return (state & (SLOT_STAGE | SLOT_STALE | SLOT_IN_INBOX)) == STAGE_PENDING;
}

/* Corrects or removes the entry at @place, unless it is exact. In an RCU read section. */
void filing_correct(struct shard *shard, struct slot *slot, uint32_t place);

/* What the holder must do for others once it has let go. */
enum duty {
	DUTY_NONE,
	DUTY_OFFER, /* see that somebody is awake, or will wake, for what the shard holds */
};

/* Publishes the earliest deadline, and lets go of the token. */
enum duty filing_release(struct shard *shard);

/* For a producer, without the token: drains the inbox, or has the holder do so. */
enum duty filing_tidy(struct shard *shard);

#pragma GCC visibility pop

#endif /* CHIME_STORE_FILING_H */
