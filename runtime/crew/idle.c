/* SPDX-License-Identifier: MIT */
#include "crew/idle.h"

void idle_init(struct idle *idle)
{
	for (int post = 0; post < POSTS; post++)
		atomic_init(&idle->until[post], CHIME_FOREVER);
}

static int take_post(struct idle *idle, struct seat *seat)
{
	for (int post = 0; post < POSTS; post++) {
		struct seat *nobody = NULL;

		if (!atomic_load(&idle->holders[post]) &&
		    atomic_compare_exchange_strong(&idle->holders[post], &nobody, seat))
			return post;
	}
	return NO_POST;
}

int64_t idle_lie_down(struct idle *idle, struct seat *seat, int64_t first, int64_t second)
{
	int64_t until = first < idle_watch(idle) ? first : second;

	atomic_store(&seat->park.word, SEAT_ASLEEP);
	racy_point();
	seat->post = until == CHIME_FOREVER ? NO_POST : take_post(idle, seat);
	if (seat->post == NO_POST)
		atomic_fetch_or(&idle->followers[seat->number / 64], BIT(seat->number % 64));
	else
		atomic_store(&idle->until[seat->post], until);
	racy_point();
	/* Pairs with idle_is_searching(): our next look sees any producer that counted on us. */
	atomic_fetch_sub(&idle->searching, 1);
	return seat->post == NO_POST ? CHIME_FOREVER : until;
}

void idle_get_up(struct idle *idle, struct seat *seat)
{
	bool called = atomic_exchange(&seat->park.word, SEAT_AWAKE) == SEAT_CALLED;

	racy_point();
	if (!called)
		atomic_fetch_add(&idle->searching, 1);
	if (seat->post == NO_POST) {
		atomic_fetch_and(&idle->followers[seat->number / 64], ~BIT(seat->number % 64));
	} else {
		/* Pairs with idle_watch(), in the same way. */
		atomic_store(&idle->until[seat->post], CHIME_FOREVER);
		atomic_store(&idle->holders[seat->post], NULL);
	}
}

static bool call(struct idle *idle, struct seat *seat)
{
	uint32_t asleep = SEAT_ASLEEP;

	if (!seat || atomic_load(&seat->park.word) != SEAT_ASLEEP ||
	    !atomic_compare_exchange_strong(&seat->park.word, &asleep, SEAT_CALLED))
		return false;
	racy_point();
	atomic_fetch_add(&idle->searching, 1);
	park_wake(&seat->park);
	return true;
}

/* The one that would sleep the longer, so that the nearer deadline stays watched. */
static bool call_a_holder(struct idle *idle)
{
	int later = atomic_load(&idle->until[1]) > atomic_load(&idle->until[0]);

	return call(idle, atomic_load(&idle->holders[later])) ||
	       call(idle, atomic_load(&idle->holders[!later]));
}

static uint32_t words_in_use(struct idle *idle)
{
	return (uint32_t)(atomic_load(&idle->seats.extent) + 63) / 64;
}

/* The lowest seat first, so that under a light load the others stay idle and can retire. */
static bool call_a_follower(struct idle *idle)
{
	for (uint32_t i = 0, words = words_in_use(idle); i < words; i++)
		for (uint64_t bits = atomic_load(&idle->followers[i]); bits; bits &= bits - 1)
			if (call(idle, atomic_load(&idle->seats.all[i * 64 + lowest_bit(bits)])))
				return true;
	return false;
}

bool idle_has_sleepers(struct idle *idle)
{
	for (uint32_t i = 0, words = words_in_use(idle); i < words; i++)
		if (atomic_load(&idle->followers[i]))
			return true;
	return atomic_load(&idle->holders[0]) || atomic_load(&idle->holders[1]);
}

bool idle_call_one(struct idle *idle, bool for_timer)
{
	if (for_timer)
		return call_a_holder(idle) || call_a_follower(idle);
	return call_a_follower(idle) || call_a_holder(idle);
}

void idle_call_all(struct idle *idle)
{
	uint64_t extent = atomic_load(&idle->seats.extent);

	for (uint32_t i = 0; i < extent; i++)
		call(idle, atomic_load(&idle->seats.all[i]));
}
