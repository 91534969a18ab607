/* SPDX-License-Identifier: MIT */
#include "core/submit.h"

#include "store/refill.h"

int submit_alloc(struct chime_pool *pool, struct shard *shard, bool as_owner, struct slot **slot)
{
	int64_t lead = refill_lead(shard);
	int err = as_owner ? slab_refill(shard) : slab_alloc_as_guest(shard, slot);

	if (err)
		return err;
	if (as_owner)
		*slot = slab_alloc_as_owner(&shard->slab);
	if (refill_lead(shard) > lead)
		enqueue_plan_refill(pool, shard);
	return 0;
}

int submit_withdraw(struct chime_pool *pool, struct slot *slot, enum kind kind, int err)
{
	struct shard *shard = shard_of(slot);

	split_count_add(&shard->counts.removed[kind], false, 1);
	task_set(slot->arg, NULL);
	slab_free(slot, task_state(slot));
	end_count_out(pool, shard, 1);
	return err;
}

/* If none can start, one that exists will do: the last cannot retire now. */
int submit_start_worker(struct chime_pool *pool)
{
	int result = worker_set_start(&pool->workers, &pool->workers.floor, false);

	if (result > 0)
		eventcount_signal(&pool->admission.room);
	return result >= 0 || worker_set_size(&pool->workers) ? 0 : result;
}

uint64_t submit_fill_extra(struct chime_pool *pool, struct slot *slot, struct chime_task task,
			   uint32_t generation, uint64_t sequence)
{
	uint32_t seed = pool->seed + ((uint32_t)sequence << 8) + slot_number(slot) * 0x9e3779b1U;

	if (pool->is_manual) {
		task.slack = -task.slack;
		seed = task.jitter ? atomic_fetch_add(&pool->manual.seeds, 1) : 0;
	}
	slab_note_part(slot, PART_EXTRA);
	extra_init(slot_extra(slot), &task, generation, seed);
	return task.slack > 0 || task.jitter ? TASK_EXTRA | TASK_SPREAD : TASK_EXTRA;
}
