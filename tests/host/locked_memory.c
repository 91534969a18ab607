/* SPDX-License-Identifier: MIT */
/* Under mlockall(), where the kernel fills each new mapping and refuses to empty it. */
#include "host.h"

#include <sys/mman.h>

#define TIMERS 200000
#define MADVISE_DONTNEED_LOCKED 24 /* Linux 5.18 */

TestSuite(locked_memory, .timeout = TEST_SECONDS, .init = skip_if_sanitized);

static chime_id ids[TIMERS];

/* What a burst of timers has added: at its peak, and once it is cancelled. */
struct usage {
	int64_t resident, counted, locked;
	int64_t resident_after, counted_after;
};

static int64_t locked_bytes(void)
{
	return read_number("/proc/self/smaps_rollup", "Locked:") * KIB;
}

static struct usage measure_burst(void)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	struct usage usage;
	int64_t resident, locked;

	for (int i = 0; i < TIMERS; i++)
		ids[i] = -1;
	resident = resident_bytes();
	locked = locked_bytes();
	for (int i = 0; i < TIMERS; i++)
		ids[i] = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	usage.resident = resident_bytes() - resident;
	usage.locked = locked_bytes() - locked;
	usage.counted = (int64_t)stats_of(pool).bytes;
	for (int i = 0; i < TIMERS; i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	usage.resident_after = resident_bytes() - resident;
	usage.counted_after = (int64_t)stats_of(pool).bytes;
	finish_pool(pool);
	return usage;
}

static void lock_future_memory(void)
{
	void *room;

	if (mlockall(MCL_FUTURE))
		skip_without("the right to lock memory");
	room = mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (room == MAP_FAILED)
		skip_without("the right to lock 64 MiB");
	if (madvise(room, 64 * MIB, MADVISE_DONTNEED_LOCKED))
		skip_without("Linux 5.18");
	munmap(room, 64 * MIB);
}

static void compare_bursts(void)
{
	const struct usage plain = measure_burst();
	struct usage locked;

	lock_future_memory();
	locked = measure_burst();
	ASSERT_THAT(locked.resident, <, plain.resident * 5 / 4);
	ASSERT_THAT(locked.locked, >, locked.resident * 3 / 4);
	ASSERT_THAT(locked.counted, >, locked.resident * 3 / 4);
	ASSERT_THAT(locked.counted, <, locked.resident * 5 / 4);
	ASSERT_THAT(locked.resident_after, <, locked.resident / 4);
	ASSERT_THAT(locked.counted_after, <, locked.counted / 4);
}

Test(locked_memory, a_pool_takes_no_more_counts_it_right_and_gives_it_back)
{
	in_child(compare_bursts);
}

static void burst_without_madvise(void)
{
	filter_one_call("madvise", SCMP_ACT_ERRNO(EPERM));
	ASSERT_EQ(measure_burst().locked, 0);
}

Test(locked_memory, a_filter_that_refuses_madvise_is_not_taken_for_it)
{
	in_child(burst_without_madvise);
}
