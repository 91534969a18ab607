/* SPDX-License-Identifier: MIT */
/* Many timers with one deadline: how late the first of them starts. */
#include "patterns.h"

#define LEAD (600 * MS)
#define PASSES 3

static _Atomic int64_t first_start; /* zero until a timer of this pass has run */

static int note_first(void *arg)
{
	int64_t none = 0;

	if (!atomic_load_explicit(&first_start, memory_order_relaxed))
		atomic_compare_exchange_strong_explicit(&first_start, &none, now_ns(),
							memory_order_relaxed, memory_order_relaxed);
	return count_run(arg);
}

static int64_t lateness_of_first(int count)
{
	int64_t runs = callbacks_total(), deadline = now_ns() + LEAD;

	atomic_store_explicit(&first_start, 0, memory_order_relaxed);
	for (int i = 0; i < count; i++)
		accepted(chime_at(pool, deadline, note_first, NULL));
	require(now_ns() < deadline, "arming the timers took too long");
	/* Past the deadline, so that this thread does not wake together with the workers. */
	sleep_ns(deadline + 20 * MS - now_ns());
	await_runs(runs + count);
	return atomic_load_explicit(&first_start, memory_order_relaxed) - deadline;
}

void one_deadline(int count)
{
	static struct histogram firsts;

	for (int pass = 0; pass < PASSES; pass++) {
		int64_t lateness = lateness_of_first(count);

		require(lateness >= 0, "a timer ran early");
		histogram_add(&firsts, lateness);
	}
	histogram_report(&firsts);
}
