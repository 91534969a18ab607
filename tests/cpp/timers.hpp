/* SPDX-License-Identifier: MIT */
/* chime::timer. */
#include "harness.hpp"

TEST(a_timer_is_armed_moved_and_disarmed_any_number_of_times)
{
	chime::pool pool(manual());
	int runs = 0;
	const chime::timer timer(pool, [&runs] { return -++runs; });

	CHECK(!pool.advance(1h) && runs == 0);
	CHECK(!timer.expires_after(1s) && !timer.expires_after(2s));
	CHECK(!pool.advance(2s - 1ns) && runs == 0 && !pool.advance(1ns) && runs == 1);
	CHECK(!timer.expires_after(1s) && !timer.cancel() && !pool.advance(1h) && runs == 1);
	CHECK(!timer.expires_at(pool.now() + 1s) && !timer.expires_within(1min));
	CHECK(!pool.advance(1s - 1ns) && runs == 1 && !pool.advance(1ns) && runs == 2);
}

TEST(a_timer_with_a_period_repeats_once_armed)
{
	chime::pool pool(manual());
	chime::task_options options;
	int runs = 0;

	options.period = 1s;
	const chime::timer timer(pool, options, [&runs] { runs++; });

	CHECK(!pool.advance(1h) && runs == 0);
	CHECK(!timer.expires_after(5s) && !pool.advance(7s) && runs == 3);
	CHECK(!timer.cancel() && !pool.advance(1h) && runs == 3);
}

TEST(a_timer_has_one_owner)
{
	chime::pool pool(manual());
	const auto make = [&pool] { return chime::timer(pool, [held = token()] {}); };
	chime::timer first = make(), second = std::move(first);

	first = make();
	CHECK(token::alive == 2);
	first = std::move(second);
	second = {};
	CHECK(token::alive == 1 && !first.expires_after(0s) && pool.run() == 1);
	CHECK(second.expires_after(0s) == std::errc::invalid_argument);
}

TEST(a_timer_s_destructor_waits_for_its_run)
{
	chime::pool pool;
	long_run run;
	{
		const chime::timer timer(pool, [&run, held = token()] { run(); });

		timer.expires_after(0s);
		await(run.started);
	}
	CHECK(run.finished && token::alive == 0);
}

TEST(a_timer_can_be_destroyed_in_its_own_run)
{
	chime::pool pool(manual());
	std::optional<chime::timer> timer;

	timer.emplace(pool, [&timer, held = token()] {
		timer->expires_after(1s);
		timer.reset();
		CHECK(token::alive == 1 && !timer);
	});
	CHECK(!timer->expires_after(0s) && !pool.advance(1h) && !timer && token::alive == 0);
}

TEST(a_timer_can_be_destroyed_with_the_callable_that_owns_it)
{
	chime::pool pool(manual());
	auto owner = std::make_unique<chime::timer>();
	chime::timer &timer = *owner;

	timer = chime::timer(pool, [self = std::move(owner), held = token()] {});
	CHECK(!pool.stop() && token::alive == 0);
}

TEST(a_timer_outlives_its_pool_or_is_refused)
{
	chime::timer timer, refused;
	{
		chime::pool pool;

		timer = chime::timer(pool, [held = token()] {});
		CHECK(!timer.expires_after(1h) && !pool.shutdown());
		refused = chime::timer(pool, [held = token()] {});
	}
	CHECK(token::alive == 0 && timer.expires_after(1s) == std::errc::no_such_file_or_directory);
	CHECK(refused.error() == refused_by_shutdown && refused.cancel() == refused_by_shutdown);
}

TEST(a_timer_s_destructor_waits_for_no_other_member_of_a_serial_group)
{
	chime::pool pool;
	chime::group_options serial;
	long_run own, other;

	serial.max_running = 1;
	const chime::group group(pool, serial);
	chime::timer timer(group, [&own, held = token()] { own(); });

	timer.expires_after(0s);
	await(own.started);
	timer = chime::timer(group, [held = token()] {});
	CHECK(own.finished);
	group.post(std::ref(other));
	await(other.started);
	timer = {};
	CHECK(token::alive == 1);
}
