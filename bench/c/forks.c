/* SPDX-License-Identifier: MIT */
/* The workloads of fork and join, and of parallel loops. Each checks its result. */
#include "forks.h"

#include <string.h>

#include "measure.h"

#define WARM_UP (50 * MS)
#define DURATION (200 * MS)
#define BATCH_UNITS 10000 /* at least, between readings of the clock */

#define SHORT_RUN 32 /* keys, which are sorted by insertion */

/* An item's steps. In a skewed loop the first eighth are heavy, and the mean is the same. */
#define EVEN_STEPS 40
#define HEAVY_STEPS 250
#define LIGHT_STEPS 10

/* Set before the library is entered. */
static const struct forker *library;
static int size;

/* Reports the wall time a unit of work, of which @pass does @units. Returns how often it ran. */
static int64_t time_passes(void (*pass)(void), int64_t units)
{
	int64_t batch = (BATCH_UNITS + units - 1) / units, passes = 0;

	for (int timed = 0; timed < 2; timed++) {
		int64_t before = passes, start = now_ns(), elapsed;

		do {
			for (int64_t i = 0; i < batch; i++)
				pass();
			passes += batch;
			elapsed = now_ns() - start;
		} while (elapsed < (timed ? DURATION : WARM_UP));
		if (timed)
			report("wall_ns", (double)elapsed / (double)((passes - before) * units));
	}
	return passes;
}

/* ---- Forks alone ---- */

static int64_t fibonacci(int n)
{
	int64_t current = 0, next = 1;

	while (n--) {
		next += current;
		current = next - current;
	}
	return current;
}

static void fib_pass(void)
{
	require(library->fib(size) == fibonacci(size), "fib gave the wrong number");
}

static void fib(void)
{
	require(size >= 2 && size <= 45, "fib takes a number from 2 to 45");
	time_passes(fib_pass, fibonacci(size + 1) - 1);
}

static void flat_pass(void)
{
	require(library->flat(size) == 2 * (int64_t)size, "the wrong number of halves ran");
}

static void flat(void)
{
	time_passes(flat_pass, size);
}

/* ---- A merge sort ---- */

/* Sorts into .to. Both arrays start with the same keys, and swap their parts at each level. */
struct sort {
	uint32_t *to, *spare;
	size_t count;
};

static uint32_t *unsorted;
static struct sort whole;

static void insertion_sort(uint32_t *keys, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		uint32_t key = keys[i];
		size_t place = i;

		for (; place && keys[place - 1] > key; place--)
			keys[place] = keys[place - 1];
		keys[place] = key;
	}
}

static void merge(uint32_t *to, const uint32_t *from, size_t middle, size_t count)
{
	size_t left = 0, right = middle;

	while (left < middle && right < count) {
		bool take_right = from[right] < from[left];

		*to++ = take_right ? from[right] : from[left];
		right += take_right;
		left += !take_right;
	}
	memcpy(to, &from[left < middle ? left : right],
	       (middle - left + count - right) * sizeof(*to));
}

static __attribute__((noinline)) int merge_sort(void *arg)
{
	const struct sort *sort = arg;
	size_t middle = sort->count / 2;

	if (sort->count <= SHORT_RUN) {
		insertion_sort(sort->to, sort->count);
		return 0;
	}

	struct sort left = { sort->spare, sort->to, middle };
	struct sort right = { sort->spare + middle, sort->to + middle, sort->count - middle };

	library->fork_join(merge_sort, &left, &right);
	merge(sort->to, sort->spare, middle, sort->count);
	return 0;
}

static void sort_pass(void)
{
	memcpy(whole.to, unsorted, size * sizeof(*unsorted));
	memcpy(whole.spare, unsorted, size * sizeof(*unsorted));
	merge_sort(&whole);
}

static void sort(void)
{
	uint64_t seed = 1;
	int64_t sum = 0;

	unsorted = allocate(size, sizeof(*unsorted));
	whole = (struct sort){ allocate(size, sizeof(*unsorted)), allocate(size, sizeof(*unsorted)),
			       size };
	for (int i = 0; i < size; i++)
		unsorted[i] = below(&seed, UINT32_MAX);
	time_passes(sort_pass, size);
	for (int i = 0; i < size; i++) {
		require(!i || whole.to[i - 1] <= whole.to[i], "the keys are out of order");
		sum += (int64_t)whole.to[i] - unsorted[i];
	}
	require(!sum, "the keys have changed");
}

/* ---- Loops ---- */

static size_t heavy_items; /* none in an even loop */
static int other_steps;
static uint64_t *sums; /* each is written only by the thread that runs its item */

static uint64_t item_value(size_t index)
{
	uint64_t value = index + 1;

	for (int steps = index < heavy_items ? HEAVY_STEPS : other_steps; steps; steps--)
		value = (value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15);
	return value;
}

__attribute__((noinline)) void run_item(size_t index)
{
	sums[index] += item_value(index);
}

static void make_items(bool even)
{
	heavy_items = even ? 0 : (size + 4) / 8;
	other_steps = even ? EVEN_STEPS : LIGHT_STEPS;
	sums = allocate(size, sizeof(*sums));
}

static void loop_pass(void)
{
	library->parallel_for(size, !heavy_items);
}

static void check_items(int64_t passes)
{
	for (int i = 0; i < size; i++)
		require(sums[i] == passes * item_value(i), "an item did not run once a loop");
}

static void even(void)
{
	make_items(true);
	check_items(time_passes(loop_pass, size));
}

static void skewed(void)
{
	make_items(false);
	check_items(time_passes(loop_pass, size));
}

/* What threads that spin for more work cost: between loops 1 ms apart, and after the last. */
static void pauses(void)
{
	int64_t passes = 1;

	make_items(true);
	loop_pass();

	int64_t wall = now_ns(), cpu = cpu_ns();

	for (; now_ns() - wall < DURATION; passes++) {
		sleep_ns(MS);
		loop_pass();
	}
	report("cpu_pct", 100 * (double)(cpu_ns() - cpu) / (double)(now_ns() - wall));
	cpu = cpu_ns();
	sleep_ns(DURATION);
	report("idle_us", (double)(cpu_ns() - cpu) / US);
	check_items(passes);
}

bool run_forks(const struct forker *forker, const char *name, int count)
{
	static const struct {
		const char *name;
		void (*work)(void);
		bool forks;
	} workloads[] = {
		{ "fib", fib, true },	 { "flat", flat, true },      { "sort", sort, true },
		{ "even", even, false }, { "skewed", skewed, false }, { "pauses", pauses, false },
	};

	library = forker;
	size = count;
	for (size_t i = 0; i < sizeof(workloads) / sizeof(*workloads); i++) {
		if (strcmp(name, workloads[i].name) != 0)
			continue;
		if (forker)
			forker->enter(workloads[i].work, workloads[i].forks);
		return true;
	}
	return false;
}
