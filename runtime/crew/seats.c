/* SPDX-License-Identifier: MIT */
#include "crew/seats.h"

#include <errno.h>
#include <stdlib.h>

static void give_back(struct seats *seats, uint32_t number)
{
	atomic_fetch_and(&seats->taken[number / 64], ~BIT(number % 64));
}

int seats_take(struct seats *seats, struct seat **seat)
{
	int number = bitmap_take_lowest(seats->taken, SEAT_WORDS);

	if (number < 0)
		return -EAGAIN;
	*seat = atomic_load(&seats->all[number]);
	if (*seat)
		return 0;
	*seat = number ? aligned_alloc(alignof(struct seat), sizeof(struct seat)) : &seats->first;
	if (!*seat) {
		give_back(seats, (uint32_t)number);
		return -ENOMEM;
	}
	**seat = (struct seat){ .number = (uint32_t)number };
	atomic_store(&seats->all[number], *seat);
	raise_to(&seats->extent, (uint64_t)number + 1);
	return 0;
}

void seats_vacate(struct seats *seats, struct seat *seat)
{
	atomic_store(&seat->is_free, false);
	give_back(seats, seat->number);
}

uint32_t seats_count_free(struct seats *seats, uint32_t enough)
{
	uint64_t extent = atomic_load(&seats->extent);
	uint32_t count = 0;

	for (uint32_t i = 0; i < extent && count < enough; i++) {
		struct seat *seat = atomic_load(&seats->all[i]);

		count += seat && atomic_load(&seat->is_free);
	}
	return count;
}

void seats_destroy(struct seats *seats)
{
	for (uint32_t i = 0; i < atomic_load(&seats->extent); i++) {
		struct seat *seat = atomic_load(&seats->all[i]);

		if (seat)
			park_destroy(&seat->park);
		if (seat != &seats->first)
			free(seat);
	}
}
