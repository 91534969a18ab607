/* SPDX-License-Identifier: MIT */
/* Who hears of a task's exception. */
#include "harness.hpp"

/* One travels in .arg, and the other is on the heap. */
static void throw_small()
{
	throw 1;
}

struct throw_large {
	token held;

	void operator()() const { throw 2; }
};

TEST(an_exception_reaches_done)
{
	chime::pool pool(manual());
	std::error_code error;
	int thrown = 0;

	pool.post({}, throw_large(), [&error](std::error_code why) { error = why; });
	pool.post({}, throw_small, [&thrown](std::error_code why, const std::exception_ptr &what) {
		CHECK(why == std::errc::state_not_recoverable);
		thrown = int_in(what);
	});
	CHECK(pool.run() == 2 && error == std::errc::state_not_recoverable && thrown == 1);
	CHECK(pool.stats().failed == 2);
}

TEST(an_exception_reaches_its_group_s_join_and_fails_it_fast)
{
	const chime::pool pool;

	for (int way = 0; way < 3; way++) {
		chime::group opened(pool, { .flags = CHIME_FAIL_FAST });

		opened.after(1h, plain_function);
		if (way == 0)
			opened.post(throw_small);
		else if (way == 1)
			opened.post(throw_large());
		else
			(void)opened.submit([] { throw 3; });
		const chime::group moved = std::move(opened);

		CHECK(moved.join() == std::errc::state_not_recoverable);
		CHECK(int_in(moved.exception()) == way + 1);
	}
}

TEST(an_exception_that_a_future_has_taken_still_fails_the_group)
{
	chime::pool pool(manual());
	const chime::group group(pool);
	auto result = group.submit(throw_small);

	CHECK(pool.run() == 1 && int_from([&] { result.get(); }) == 1);
	CHECK(group.join() == std::errc::state_not_recoverable && !group.exception());
}

TEST(a_timer_that_throws_goes_on_and_its_group_tells)
{
	chime::pool pool(manual());
	const chime::group group(pool);
	{
		const chime::timer timer(group, throw_small);

		CHECK(!timer.expires_after(1s) && !pool.advance(1s) && !timer.expires_after(1s));
	}
	CHECK(group.join() == std::errc::state_not_recoverable && int_in(group.exception()) == 1);
}

TEST(an_exception_reaches_a_detached_group_s_done)
{
	chime::pool pool(manual());
	int thrown = 0;
	chime::group group(pool, {},
			   [&thrown](std::error_code why, const std::exception_ptr &what) {
				   thrown = why ? int_in(what) : 0;
			   });

	group.post(throw_small);
	group.detach();
	CHECK(pool.run() == 1 && thrown == 1);
}

TEST(an_exception_passes_through_groups_that_nobody_joins)
{
	for (const bool detaches : { false, true }) {
		chime::pool pool(manual());
		const chime::group outer(pool);
		{
			chime::group middle(outer, {}), inner(middle, {});

			inner.after(1s, throw_small);
			if (detaches) {
				inner.detach();
				middle.detach();
			} else {
				pool.advance(1s);
			}
		}
		/* The relays of these are freed as they pile up, and that of the thrower is not. */
		for (int i = 0; i < 100; i++)
			chime::group(outer, {}).detach();
		CHECK(!pool.advance(1s) && outer.join() == std::errc::state_not_recoverable);
		CHECK(int_in(outer.exception()) == 1);
	}
}

TEST(an_exception_that_nobody_can_hear_terminates)
{
	static int scene;
	const auto run = [] {
		chime::pool pool(manual());
		chime::group group(pool);

		if (scene == 0)
			pool.post(throw_small);
		else if (scene == 1)
			pool.post(throw_large());
		else if (scene == 2)
			pool.post({}, plain_function, [](std::error_code) { throw 1; });
		else
			group.post(throw_small);
		if (scene == 3)
			group.detach();
		if (int_from([&] { pool.run(); }))
			_exit(0);
	};

	for (scene = 0; scene < 5; scene++)
		CHECK(terminates(run, "terminat"));
}

TEST(a_run_may_give_up_by_throwing_its_stop)
{
	chime::pool pool(manual());
	const auto give_up = [&pool] {
		pool.cancel(chime::this_task::id());
		throw std::system_error(chime::this_task::stop_reason());
	};
	auto result = pool.submit(give_up);

	pool.post(give_up);
	CHECK(pool.run() == 2 && result.wait() == std::errc::operation_canceled);
}
