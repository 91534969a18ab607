/* SPDX-License-Identifier: MIT */
#include "workers/record.h"

#include <errno.h>
#include <stdlib.h>

#include "workers/wake.h"

THREAD_LOCAL struct callback *callback_innermost;
THREAD_LOCAL struct callback_worker callback_worker;

static void give_back(struct runner_records *records, uint32_t number)
{
	atomic_fetch_and(&records->taken[number / 64], ~BIT(number % 64));
}

int records_take(struct chime_pool *pool, struct runner_record **record)
{
	struct runner_records *records = &pool->records;
	int number = bitmap_take_lowest(records->taken, RECORD_WORDS);

	if (number < 0)
		return -EAGAIN;
	*record = atomic_load(&records->all[number]);
	if (*record)
		return 0;

	*record =
		number ? aligned_alloc(alignof(struct runner_record), sizeof(struct runner_record))
		       : &records->first;
	if (!*record) {
		give_back(records, (uint32_t)number);
		return -ENOMEM;
	}
	**record = (struct runner_record){ .parker.alarms = &records->alarms,
					   .pool = pool,
					   .number = (uint32_t)number };
	atomic_store(&records->all[number], *record);
	raise_to(&records->extent, (uint64_t)number + 1);
	return 0;
}

int records_borrow(struct chime_pool *pool, struct runner_record **record, bool is_loop)
{
	int err = records_take(pool, record);

	if (err)
		return err;
	frame_set(*record, thread, thread_clock());
	frame_set(*record, is_loop, is_loop);
	(*record)->stack_base = __builtin_frame_address(0);
	return 0;
}

void records_vacate(struct runner_record *record)
{
	/* The next write is a full barrier. */
	atomic_store_explicit(&record->status,
			      record_status(record) & ~(RECORD_WORKER | RECORD_BUSY),
			      memory_order_release);
	atomic_store_explicit(&record->proc_id, 0, memory_order_relaxed);
	atomic_store_explicit(&record->is_loop, false, memory_order_release);
	record->stays_busy = false;
	give_back(&record->pool->records, record->number);
}

void records_destroy(struct runner_records *records)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(records, &i));)
		if (record != &records->first)
			free(record);
	parker_alarms_close(&records->alarms);
}

bool record_read_frame(struct runner_record *record, uint32_t depth, struct frame_copy *copy)
{
	struct record_frame *frame = &record->frames[depth];

	if (depth >= RECORD_FRAMES || !(copy->serial = atomic_load(&frame->serial)))
		return false;
	copy->id = atomic_load(&frame->id);
	copy->function = atomic_load(&frame->function);
	copy->elapsed =
		time_max(clock_read(CLOCK_MONOTONIC_COARSE) - atomic_load(&frame->started), 1);
	return atomic_load(&frame->serial) == copy->serial;
}

/* With .on_stall every callback needs a record, so any other thread borrows one if it can. */
void callback_show_watched(struct callback *callback, uintptr_t function)
{
	struct chime_pool *pool = callback->pool;

	if (!callback->record && !pool_is_inherited(pool) &&
	    (!callback->outer || callback->outer->pool != pool ||
	     callback->outer->kind == IN_PURGE) &&
	    !records_borrow(pool, &callback->record, false))
		callback->borrows_record = true;
	if (!callback->record)
		return;
	callback_show(callback, function, clock_read(CLOCK_MONOTONIC_COARSE));
	/* Pairs with the monitor's way to sleep: it sees the frame, or we see it asleep. */
	atomic_thread_fence(memory_order_seq_cst);
	monitor_wake(pool, WATCH_CALLBACKS);
}

uint32_t records_count_free(struct runner_records *records, uint32_t enough)
{
	struct runner_record *record;
	uint32_t count = 0;

	for (uint32_t i = 0; count < enough && (record = records_next(records, &i));)
		count += record_status(record) % RECORD_PLACE == RECORD_WORKER;
	return count;
}

bool records_have_offers(struct runner_records *records)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(records, &i));)
		if (atomic_load(&record->board.oldest))
			return true;
	return false;
}

struct backlog records_backlog(struct chime_pool *pool, int64_t workers, uint64_t taken)
{
	struct backlog backlog = { atomic_load(&pool->admission.freed), .free = workers };
	int64_t queued, lacking;
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));) {
		uint64_t status = record_status(record);

		backlog.freed += status / RECORD_PLACE;
		backlog.free -=
			backlog.free && status % RECORD_PLACE == (RECORD_WORKER | RECORD_BUSY);
	}
	queued = time_max((int64_t)(taken - backlog.freed), 0);
	lacking = time_min(atomic_load(&pool->admission.lacking_turn), queued);
	backlog.unserved = queued - lacking - backlog.free;
	backlog.places = lacking + time_max(backlog.unserved, 0);
	return backlog;
}

/* ---- Sleeping in a call ---- */

/* A worker's own, even while it runs another pool's tasks. */
static struct runner_record *blocking_record(void)
{
	struct runner_record *record = callback_worker.record;

	if (!record && callback_innermost)
		record = callback_innermost->record;
	return record && !pool_is_inherited(record->pool) ? record : NULL;
}

static bool is_replaced(struct runner_record *record)
{
	return record == callback_worker.record && record_status(record) & RECORD_WORKER &&
	       record->pool->workers.grows_on_block;
}

void blocking_begin(struct chime_pool *pool, const char *call, chime_id id)
{
	struct runner_record *record = blocking_record();

	if (!record)
		return;
	atomic_store(&record->waits_for, record->pool == pool ? id : 0);
	atomic_store(&record->waits_in, call);
	/* Pairs with no_runner_will_come(). */
	if (unlikely(atomic_load(&record->pool->stops)))
		helpers_wake(record->pool, WATCH_HELPERS);
	if (!is_replaced(record))
		return;
	worker_set_note_waiting(&record->pool->workers, true);
	wake_for_all_work(record->pool);
}

void blocking_end(void)
{
	struct runner_record *record = blocking_record();

	if (!record)
		return;
	if (is_replaced(record))
		worker_set_note_waiting(&record->pool->workers, false);
	atomic_store(&record->waits_in, NULL);
}

bool blocking_wait(struct blocking blocking, struct channel channel, bool (*ready)(void *arg),
		   void *arg, int64_t until)
{
	bool is_ready = ready(arg);

	if (is_ready || until_passed(until))
		return is_ready;
	blocking_begin(blocking.pool, blocking.call, blocking.id);
	is_ready = channel_wait(channel, ready, arg, until);
	blocking_end();
	return is_ready;
}
