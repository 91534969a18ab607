/* SPDX-License-Identifier: MIT */
/* The cheap clock's two bounds, on a machine whose counter and kernel misbehave. */
#include "sys/clock.h"

#include "fake_counter.h"
#include "support/support.h"

SUITE(cheap_clock);

#define MACHINE_TEST(name) Test(cheap_clock, name, .init = machine_boot)

/* How often the library asks the kernel about the counter. */
#define CHECK_INTERVAL CHIME_SEC

/* Steering at its limits: a tenth by the tick's length, and an eighth by the PLL. */
#define SLOWEST (1000 - 100 - 125)
#define FASTEST (1000 + 100 + 125)

/* Of a counter of 25 MHz, in nanoseconds. */
#define SLOWEST_TICK 40

static int64_t last_least, last_most;

/* A counter that has not moved since the last call is taken to have stopped. */
static int64_t a_tick_later(int64_t (*bound)(void))
{
	machine_run(SLOWEST_TICK);
	return bound();
}

static void check_bounds(void)
{
	const int64_t before = machine.time;
	const int64_t most = a_tick_later(cheap_clock_at_most);
	const int64_t least = a_tick_later(cheap_clock_at_least);

	ASSERT_THAT(most, >=, before);
	ASSERT_THAT(most, <=, machine.time + CHEAP_CLOCK_ERROR);
	ASSERT_THAT(least, <=, machine.time);
	ASSERT_THAT(least, >=, before - CHEAP_CLOCK_ERROR);
	ASSERT_THAT(most, >=, last_most);
	ASSERT_THAT(least, >=, last_least);
	last_most = most;
	last_least = least;
}

/* Checks once a microsecond. Returns what percentage of the calls read the clock. */
static int64_t watch(int64_t duration)
{
	const int64_t reads = machine.clock_reads, steps = duration / CHIME_US;

	for (int64_t i = 0; i < steps; i++) {
		check_bounds();
		machine_run(CHIME_US);
	}
	return (machine.clock_reads - reads) * 100 / (2 * steps);
}

static void assert_sound_and_cheap(void)
{
	check_bounds();
	ASSERT_THAT(watch(2 * KERNEL_TICK), <, 5);
}

static void assert_every_call_reads_the_clock(void)
{
	ASSERT_THAT(watch(2 * KERNEL_TICK), >=, 100);
}

/* So that the coarse clock cannot make up for a fault in what follows. */
static void renew_just_after_a_tick(void)
{
	machine.time += KERNEL_TICK - machine.time % KERNEL_TICK;
	cheap_clock_renew();
}

MACHINE_TEST(a_sound_counter_of_any_rate_spares_most_readings)
{
	static const uint64_t rates[] = { 3000, 25, 1000, 6000 };

	for (int i = 0; i < COUNT_OF(rates); i++) {
		machine_set_clock_source("none\n");
		machine_run(CHECK_INTERVAL);
		check_bounds();
		machine.ticks_a_us = rates[i];
		machine_set_clock_source(COUNTER_SOURCE "\n");
		machine_run(CHECK_INTERVAL);
		assert_sound_and_cheap();
	}
}

/* ---- The counter --------------------------------------------------------- */

MACHINE_TEST(a_counter_that_wraps)
{
	machine.counter = -(KERNEL_TICK / CHIME_US * machine.ticks_a_us);
	assert_sound_and_cheap();
}

MACHINE_TEST(a_counter_that_restarts)
{
	renew_just_after_a_tick();
	machine_run(CHIME_MS);
	machine.counter = 0;
	assert_sound_and_cheap();
}

/* A restart comes with a suspend, in which the kernel moves the coarse clock. */
MACHINE_TEST(a_counter_that_restarts_to_the_very_value_of_the_last_reading)
{
	for (uint64_t beyond = 0; beyond < 3; beyond++) {
		renew_just_after_a_tick();
		machine_run(KERNEL_TICK);
		machine.counter = cheap_clock_last.counter + beyond * cheap_clock_last.window / 3;
		assert_sound_and_cheap();
	}
}

MACHINE_TEST(a_counter_that_jumps_either_way)
{
	for (unsigned int bit = 0; bit < 64; bit++) {
		for (int sign = -1; sign <= 1; sign += 2) {
			renew_just_after_a_tick();
			watch(30 * CHIME_US);
			machine.counter += (uint64_t)sign * BIT(bit);
			watch(200 * CHIME_US);
		}
	}
}

static void jump_ahead(void)
{
	machine.counter += BIT(40);
}

static void restart(void)
{
	machine.counter = 0;
}

static void lose_the_cpu(void)
{
	machine_run(50 * CHIME_MS);
}

MACHINE_TEST(a_fault_while_the_counter_is_measured)
{
	static void (*const faults[])(void) = { jump_ahead, restart, lose_the_cpu };

	for (int i = 0; i < COUNT_OF(faults); i++) {
		for (int64_t reads = 1; reads < 2000; reads += reads < 8 ? 1 : 97) {
			machine_set_clock_source("hpet\n");
			machine_run(CHECK_INTERVAL);
			check_bounds();
			machine_set_clock_source(COUNTER_SOURCE "\n");
			machine_run(CHECK_INTERVAL);
			machine.fault = faults[i];
			machine.fault_at = machine.clock_reads + reads;
			cheap_clock_renew();
			machine.fault_at = 0;
			renew_just_after_a_tick();
			watch(500 * CHIME_US);
		}
	}
}

MACHINE_TEST(a_counter_that_stops_is_found_out_by_the_coarse_clock)
{
	assert_sound_and_cheap();
	machine.ticks_a_us = 0;
	for (int i = 0; i < 10; i++) {
		machine_run(KERNEL_TICK);
		check_bounds();
	}
	machine_set_clock_source("hpet\n");
	machine_run(CHECK_INTERVAL);
	assert_every_call_reads_the_clock();
}

MACHINE_TEST(a_counter_that_stops_is_found_out_before_the_coarse_clock_moves)
{
	assert_sound_and_cheap();
	renew_just_after_a_tick();
	watch(10 * CHIME_US);
	check_bounds();
	machine.ticks_a_us = 0;
	assert_every_call_reads_the_clock();
}

/* As after a restore on another machine. Only the reading that is in use can outlast its bound. */
MACHINE_TEST(a_counter_that_slows_down_is_found_out_at_the_next_reading)
{
	static const uint64_t rates[] = { 2000, 1100, 300, 25 };

	assert_sound_and_cheap();
	for (int i = 0; i < COUNT_OF(rates); i++) {
		int64_t reads;

		renew_just_after_a_tick();
		machine.ticks_a_us = rates[i];
		for (reads = machine.clock_reads; machine.clock_reads == reads;)
			a_tick_later(cheap_clock_at_least);
		assert_sound_and_cheap();
	}
}

MACHINE_TEST(a_counter_that_never_ran)
{
	machine.ticks_a_us = 0;
	assert_every_call_reads_the_clock();
}

/* ---- The kernel ---------------------------------------------------------- */

MACHINE_TEST(a_clock_that_is_steered_from_slowest_to_fastest)
{
	machine.speed = SLOWEST;
	assert_sound_and_cheap();
	machine.speed = FASTEST;
	assert_sound_and_cheap();

	/* On top of that, a read of the counter that ran 40 us ahead of its place. */
	renew_just_after_a_tick();
	machine.counter -= 40 * machine.ticks_a_us * 1000 / FASTEST;
	machine_run(40 * CHIME_US * 1000 / FASTEST);
	watch(CHIME_MS);
}

MACHINE_TEST(a_clock_that_is_steered_from_fastest_to_slowest)
{
	machine.speed = FASTEST;
	assert_sound_and_cheap();
	machine.speed = SLOWEST;
	assert_sound_and_cheap();
}

MACHINE_TEST(a_kernel_that_does_not_trust_the_counter)
{
	static const char *const sources[] = { "hpet\n", "kvm-clock\n", (COUNTER_SOURCE "-early\n"),
					       "ts\n",	 "\n",		"" };

	for (int i = 0; i < COUNT_OF(sources); i++) {
		machine_set_clock_source(sources[i]);
		machine_run(CHECK_INTERVAL);
		assert_every_call_reads_the_clock();
	}
}

MACHINE_TEST(a_kernel_with_no_clock_source_file)
{
	machine_set_clock_source(NULL);
	assert_every_call_reads_the_clock();
}

MACHINE_TEST(a_kernel_that_stops_trusting_the_counter_and_trusts_it_again)
{
	static const char *const sources[] = { "hpet\n", NULL };

	for (int i = 0; i < COUNT_OF(sources); i++) {
		assert_sound_and_cheap();
		machine_set_clock_source(sources[i]);
		watch(KERNEL_TICK);
		machine_run(CHECK_INTERVAL);
		assert_every_call_reads_the_clock();

		/* The old measure of its rate would now be five times too long. */
		machine.ticks_a_us /= 5;
		assert_every_call_reads_the_clock();
		machine_set_clock_source(COUNTER_SOURCE "\n");
		machine_run(CHECK_INTERVAL);
	}
	assert_sound_and_cheap();
}

static void *read_once(void *unused)
{
	cheap_clock_at_least();
	return unused;
}

MACHINE_TEST(what_one_thread_learns_from_the_kernel_holds_for_the_others)
{
	assert_sound_and_cheap();
	machine_set_clock_source("hpet\n");
	machine_run(CHECK_INTERVAL);
	join_thread(start_thread(read_once, NULL));
	assert_every_call_reads_the_clock();
}
