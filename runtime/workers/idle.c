/* SPDX-License-Identifier: MIT */
#include "workers/idle.h"

void idle_init(struct idle *idle)
{
	for (int i = 0; i < TIMED_WAITERS; i++)
		atomic_init(&idle->until[i], CHIME_FOREVER);
}

static int become_timed_waiter(struct idle *idle, struct worker_slot *slot)
{
	for (int i = 0; i < TIMED_WAITERS; i++) {
		struct worker_slot *nobody = NULL;

		if (!atomic_load(&idle->timed[i]) &&
		    atomic_compare_exchange_strong(&idle->timed[i], &nobody, slot))
			return i;
	}
	return FOLLOWER;
}

int64_t idle_enter(struct idle *idle, struct worker_slot *slot, int64_t first, int64_t second)
{
	int64_t until = first < idle_next_wake(idle) ? first : second;

	atomic_store(&slot->parker.word, WORKER_PARKED);
	racy_point();
	slot->timed_waiter = until == CHIME_FOREVER ? FOLLOWER : become_timed_waiter(idle, slot);
	if (slot->timed_waiter == FOLLOWER)
		atomic_fetch_or(&idle->followers[slot->number / 64], BIT(slot->number % 64));
	else
		atomic_store(&idle->until[slot->timed_waiter], until);
	racy_point();
	/* Pairs with idle_is_searching(): our next look sees any producer that counted on us. */
	atomic_fetch_sub(&idle->searching, 1);
	return slot->timed_waiter == FOLLOWER ? CHIME_FOREVER : until;
}

void idle_exit(struct idle *idle, struct worker_slot *slot)
{
	bool notified = atomic_exchange(&slot->parker.word, WORKER_AWAKE) == WORKER_NOTIFIED;

	racy_point();
	if (!notified)
		atomic_fetch_add(&idle->searching, 1);
	if (slot->timed_waiter == FOLLOWER) {
		atomic_fetch_and(&idle->followers[slot->number / 64], ~BIT(slot->number % 64));
	} else {
		/* Pairs with idle_next_wake(), in the same way. */
		atomic_store(&idle->until[slot->timed_waiter], CHIME_FOREVER);
		atomic_store(&idle->timed[slot->timed_waiter], NULL);
	}
}

/*
 * Nobody relies on a wake-up before it has been delivered: whoever finds one under way repeats it.
 */
static bool unpark(struct idle *idle, struct worker_slot *slot)
{
	uint32_t seen = slot ? atomic_load(&slot->parker.word) : WORKER_AWAKE;

	if (seen == WORKER_PARKED) {
		/* Numbered, so that a slow waker cannot vouch for the wake-up of a later sleep. */
		uint32_t waking =
			atomic_fetch_add(&slot->wakings, 1) * WORKER_STATES + WORKER_WAKING;

		if (atomic_compare_exchange_strong(&slot->parker.word, &seen, waking))
			seen = waking;
	}
	if (seen % WORKER_STATES != WORKER_WAKING)
		return false;
	racy_point();
	parker_wake(&slot->parker);
	racy_point();
	if (atomic_compare_exchange_strong(&slot->parker.word, &seen, WORKER_NOTIFIED))
		atomic_fetch_add(&idle->searching, 1);
	return true;
}

/* The one that would sleep the longer, so that the nearer deadline keeps its waiter. */
static bool unpark_timed_waiter(struct idle *idle)
{
	int later = atomic_load(&idle->until[1]) > atomic_load(&idle->until[0]);

	return unpark(idle, atomic_load(&idle->timed[later])) ||
	       unpark(idle, atomic_load(&idle->timed[!later]));
}

/* The lowest slot first, so that under a light load the others stay idle and can retire. */
static bool unpark_follower(struct idle *idle)
{
	for (uint32_t i = 0, words = idle_words_in_use(idle); i < words; i++)
		for (uint64_t bits = atomic_load(&idle->followers[i]); bits; bits &= bits - 1)
			if (unpark(idle, atomic_load(&idle->slots.all[i * 64 + lowest_bit(bits)])))
				return true;
	return false;
}

bool idle_unpark_one(struct idle *idle, bool for_timer)
{
	if (for_timer)
		return unpark_timed_waiter(idle) || unpark_follower(idle);
	return unpark_follower(idle) || unpark_timed_waiter(idle);
}

void idle_unpark_all(struct idle *idle)
{
	uint64_t extent = atomic_load(&idle->slots.extent);

	for (uint32_t i = 0; i < extent; i++)
		unpark(idle, atomic_load(&idle->slots.all[i]));
}
