/* SPDX-License-Identifier: MIT */
#include "core/enter.h"

/* The batch, if there is one to be had, lets the next tripped slot take its time again. */
void enter_recall_tripped(struct shard *shard)
{
	stock_refill(&shard->stock);
	latch_undo(shard->tripped);
	shard->spares[shard->spare_count++] = shard->tripped;
	shard->tripped = NULL;
}

int enter_withdraw(struct chime_pool *pool, struct slot *slot, bool is_spare, int err)
{
	struct shard *shard = shard_of(slot);

	if (is_spare)
		end_keep_spare(pool, shard, slot);
	else
		stock_give(&shard->stock, slot, atomic_load(&slot->state));
	end_count_out(pool, shard);
	return err;
}

/* If none can start, one that exists will do: the last cannot retire now. */
int enter_start_worker(struct chime_pool *pool)
{
	int result = crew_start(&pool->crew, &pool->crew.floor, false);

	if (result > 0)
		event_signal(&pool->gate.room);
	return result >= 0 || crew_size(&pool->crew) ? 0 : result;
}

void enter_fill_extra(struct chime_pool *pool, struct slot *slot, struct chime_task task,
		      uint64_t ticket)
{
	uint32_t seed = pool->seed + ((uint32_t)ticket << 8) + slot_number(slot) * 0x9e3779b1U;

	if (pool->is_manual) {
		task.slack = -task.slack;
		seed = task.jitter ? atomic_fetch_add(&pool->manual.seeds, 1) : 0;
	}
	stock_note_extras(&shard_of(slot)->stock, chunk_of(slot));
	extra_init(slot_extra(slot), &task, seed);
}
