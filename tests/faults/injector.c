/* SPDX-License-Identifier: MIT */
#include "faults.h"

#include <stdio.h>
#include <sys/mman.h>

/* Set before each child starts. */
static void (*playing)(void);
static int victim;
static bool lasting;

static atomic_bool armed;   /* [any] */
static atomic_int requests; /* [any] made while armed */

/* [any] The first request that failed. Shared with the parent, which has the same strings. */
static _Atomic(const char *) *struck;

bool must_fail(const char *name, int error)
{
	int number;

	if (!armed)
		return false;
	number = ++requests;
	if (number < victim || (number > victim && !lasting))
		return false;
	atomic_compare_exchange_strong(struck, &(const char *){ NULL }, name);
	errno = error;
	return true;
}

bool fault_has_struck(void)
{
	return *struck;
}

int count_requests(void)
{
	return requests;
}

void stop_faults(void)
{
	armed = false;
}

static void play(void)
{
	const int descriptors = count_descriptors();

	start_accounts();
	armed = true;
	playing();
	stop_faults();
	assert_all_is_returned();
	ASSERT_EQ(count_descriptors(), descriptors);
	ASSERT_EQ(count_ring_mappings(), 0);
	EVENTUALLY(count_threads() == 1);
}

/* Returns how many requests were made to fail. */
static int fail_in_turn(bool from_then_on)
{
	lasting = from_then_on;
	for (victim = 1;; victim++) {
		*struck = NULL;
		in_child(play);
		if (!*struck)
			return victim - 1;
	}
}

void name_the_fault(void)
{
	if (victim && *struck)
		fprintf(stderr, "The fault: request %d, for %s%s\n", victim, *struck,
			lasting ? ", and all later ones" : "");
}

void fail_each_request(void (*scenario)(void))
{
	int single, onward;

	struck = mmap(NULL, sizeof(*struck), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	ASSERT_EQ(struck == MAP_FAILED, false);
	playing = scenario;
	single = fail_in_turn(false);
	onward = fail_in_turn(true);
	ASSERT_THAT(single, >, 0);
	cr_log_info("%s: %d single faults, %d lasting", criterion_current_test->name, single,
		    onward);
}
