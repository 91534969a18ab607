/* SPDX-License-Identifier: MIT */
/* chime::task: one coroutine is one task, and what it can await. */
#include "harness.hpp"

#include <thread>

using chime::task;

static task<std::error_code> nap(chime::duration length)
{
	const token held;

	co_return co_await chime::sleep_for(length);
}

/* Returns @value after @length, or throws it if it is negative, even after a stop. */
static task<int> after(chime::duration length, int value)
{
	const token held;

	(void)co_await chime::sleep_for(length);
	co_return value < 0 ? throw value : value;
}

static task<int> nap_or_throw(chime::duration length)
{
	if (const std::error_code error = co_await nap(length))
		throw std::system_error(error);
	co_return 0;
}

TEST(a_coroutine_is_one_task_for_its_whole_life)
{
	chime::pool pool(manual());
	auto result = pool.spawn([&, held = token()]() -> task<token> {
		const chime_id id = chime_self();
		const int before = allocations;

		CHECK(!co_await chime::sleep_for(1s));
		CHECK(!co_await chime::sleep_until(pool.now() + 1s));
		CHECK(allocations == before);
		const int value = co_await after(1s, 5);

		CHECK(value == 5 && chime_self() == id);
		co_return token();
	});

	CHECK(!pool.advance(3s - 1ns) && !result.ready() && !pool.advance(1ns));
	CHECK(result.ready() && token::alive == 1 && pool.stats().accepted == 1);
	result.get();
}

TEST(a_limit_and_a_hedge_see_the_whole_coroutine)
{
	chime::pool pool(manual());
	const chime::group capped(pool, { .max_active = 4 }),
		hedge(pool, { .flags = CHIME_FIRST_WINS });

	for (int i = 0; i < 200; i++)
		(void)capped.spawn(nap(1s));
	for (int second = 0; second < 50; second++)
		CHECK(!pool.advance(second ? 1s : 0s) && token::alive == 4);
	CHECK(!pool.advance(1s) && !capped.join());

	const auto twice = []() -> task<int> {
		co_return co_await after(1s, 1) + co_await after(9s, 1);
	};
	auto slow = hedge.spawn(twice), quick = hedge.spawn(after(5s, 7));

	CHECK(!pool.advance(4s) && !slow.ready() && !pool.advance(1s));
	CHECK(!hedge.join() && quick.get() == 7);
}

TEST(a_graceful_shutdown_lets_a_coroutine_finish)
{
	const chime::pool pool;
	auto result = pool.spawn([]() -> task<int> {
		co_return co_await after(1ms, 1) + co_await nap_or_throw(1ms);
	});

	CHECK(!pool.join() && result.get() == 1);
}

TEST(a_stopped_coroutine_goes_on_in_its_loop_and_learns_why)
{
	for (const int reason : { ECANCELED, ETIMEDOUT, ESHUTDOWN }) {
		chime::pool loop(manual());
		const chime::group group(loop, { .timeout = 1s });
		auto result = group.spawn(nap(1h));

		CHECK(loop.run() == 1);
		std::thread([&] {
			if (reason != ETIMEDOUT)
				reason == ECANCELED ? group.cancel() : loop.stop();
		}).join();
		CHECK(token::alive == 1 && !loop.advance(1s) && result.get() == std::errc(reason));
	}
}

TEST(a_coroutine_that_is_stopped_before_it_starts_does_not_start)
{
	chime::pool loop(manual());
	const chime::group group(loop, { .flags = CHIME_FAIL_FAST });
	auto cancelled = group.spawn([held = token()]() -> task<> { co_return CHECK(false); });

	cancelled.cancel();
	CHECK(token::alive == 1 && loop.run() == 1 && token::alive == 0);
	CHECK(cancelled.wait() == std::errc::operation_canceled && !group.join());
	auto dropped = loop.spawn(nap(1s));

	CHECK(loop.spawn(task<>()).wait() == std::errc::invalid_argument);
	loop = chime::pool(manual());
	CHECK(dropped.wait() == chime::errc::dropped && !loop.shutdown());
	CHECK(loop.spawn(nap(1s)).wait() == refused_by_shutdown);
}

TEST(a_coroutine_that_is_cancelled_alone_neither_fails_its_group_nor_wins)
{
	for (const uint32_t flags : { CHIME_FAIL_FAST, CHIME_FIRST_WINS }) {
		chime::pool loop(manual());
		const chime::group group(loop, { .flags = flags });
		auto cancelled = group.spawn(nap_or_throw(1h)),
		     other = group.spawn(nap_or_throw(1s));

		CHECK(loop.run() == 2 && cancelled.cancel() && !loop.advance(1s));
		CHECK(cancelled.wait() == std::errc::operation_canceled && !other.wait() &&
		      !group.join());
	}
}

TEST(a_group_or_a_pool_with_a_sleeping_coroutine_can_be_destroyed)
{
	for (const int workers : { 1, CHIME_ZERO }) {
		chime::future<std::error_code> in_pool;
		{
			const chime::pool pool({ .max_workers = workers });
			auto owner = pool.submit([&pool] {
				chime::group group(pool, { .max_running = 1 });
				auto in_group = group.spawn(nap(1h));

				group.submit(plain_function).get();
				group = {};
				return in_group.get();
			});

			in_pool = pool.spawn(nap(1h));
			while (token::alive != 1 || !owner.ready())
				pool.run(), usleep(100);
			CHECK(owner.get() == std::errc::operation_canceled);
		}
		CHECK(in_pool.get() == refused_by_shutdown);
	}
}

TEST(so_can_a_group_whose_coroutine_awaits_one_outside_it)
{
	for (const int workers : { 1, CHIME_ZERO }) {
		const chime::pool pool({ .max_workers = workers });
		chime::group group(pool);
		auto outer = group.spawn([&pool] { return pool.spawn(nap(1h)); });

		while (token::alive == 0)
			pool.run(), usleep(100);
		auto destroyer = pool.submit([&group] { group = {}; });

		pool.run();
		CHECK(!destroyer.wait() && outer.get() == std::errc::operation_canceled);
	}
}

static task<int> descend(int levels, const void *depth) // NOLINT(misc-no-recursion)
{
	CHECK(!depth || stack_depth() == depth);
	if (levels == 0)
		co_return 0;
	co_return co_await descend(levels - 1, stack_depth()) + 1;
}

TEST(awaits_in_a_row_or_nested_use_no_more_stack_than_one)
{
	const chime::pool pool({ .stack_size = 256 * 1024 });
	const auto run = []() -> task<int> {
		for (int i = 0; i < 100000; i++)
			co_await descend(0, nullptr);
		co_return co_await descend(20000, nullptr);
	};

	CHECK(pool.spawn(run).get() == 20000);
}

TEST(a_coroutine_awaits_another_pool_s_future_and_takes_it_along_when_stopped)
{
	chime::pool loop(manual());
	const chime::pool workers;
	long_run run;
	bool is_waiting = false;
	auto result = loop.spawn([&]() -> task<std::error_code> {
		CHECK(co_await workers.spawn(after(1ms, 4)) == 4);
		auto thrower = workers.spawn(after(0s, -4));
		auto slow = workers.submit(std::ref(run)),
		     never = workers.submit(delayed(1h), plain_function);

		CHECK(co_await thrower.ended() == std::errc::state_not_recoverable);
		await(run.started);
		is_waiting = true;
		co_await slow;
		CHECK(run.finished && int_from([&] { thrower.get(); }) == -4);
		co_await never;
		co_return {};
	});

	while (!result.ready()) {
		if (loop.run(1ms); is_waiting)
			result.cancel();
	}
	CHECK(result.wait() == std::errc::operation_canceled);
}

TEST(an_event_wakes_its_waiters_and_a_stop_does_too_unless_they_say_not)
{
	chime::pool loop(manual());
	const chime::event event;
	auto first = loop.spawn(event), second = loop.spawn(event), stopped = loop.spawn(event);
	auto patient = loop.spawn(chime::uninterrupted(event));

	CHECK(loop.run() == 4 && stopped.cancel() && patient.cancel() && loop.run() == 2);
	CHECK(stopped.get() == std::errc::operation_canceled && !patient.ready());
	event.set();
	event.reset();
	CHECK(!first.ready() && loop.run() == 3 && !first.get() && !second.get() && !patient.get());
}

TEST(no_wake_is_lost_when_it_races_with_a_timeout_and_the_pool_s_end)
{
	const chime::pool setters;

	for (int round = 0; round < 30; round++) {
		const chime::pool pool;
		const auto run = [&]() -> task<> {
			for (int i = 0; i < 30; i++) {
				const chime::event event;

				setters.post([event] { event.set(); });
				if (i % 2)
					co_await chime::when_any(event, chime::sleep_for(i * 1us));
				else
					(void)co_await event;
			}
		};
		auto first = pool.spawn(run), second = pool.spawn(run);

		first.get();
	}
}

TEST(when_all_gives_every_value_and_its_parts_sleep_together)
{
	chime::pool pool(manual());
	auto mixed = pool.spawn(
		chime::when_all(after(2s, 1), chime::sleep_for(1s), []() -> task<> { co_return; }));
	std::vector<task<int>> parts;
	int last = 0;
	const auto in_order = [&last, &pool](int time) -> task<int> {
		co_await chime::when_any(nap(time * 1ms), nap(1h - time * 1ms));
		CHECK(std::exchange(last, time) <= time &&
		      pool.now().time_since_epoch() == time * 1ms);
		co_return time;
	};

	CHECK(pool.spawn(chime::when_all(std::move(parts))).valid());
	parts.clear();
	for (int i = 0; i < 500; i++)
		parts.push_back(in_order(i * 7919 % 257));
	auto many = pool.spawn(chime::when_all(std::move(parts)));

	CHECK(!pool.advance(2s) && pool.stats().completed == 3 && std::get<0>(mixed.get()) == 1);
	CHECK(many.get().at(499) == 499 * 7919 % 257);
}

TEST(when_any_stops_the_losers_and_waits_for_them)
{
	chime::pool pool(manual());
	const auto tidy = []() -> task<> {
		CHECK(co_await nap(1h) == std::errc::operation_canceled);
		CHECK(chime::this_task::stop_requested() && !chime_stop_requested());
		CHECK(!co_await chime::uninterrupted(nap(1s)));
	};
	auto mixed = pool.spawn(
		chime::when_any(tidy, after(1s, 5), pool.submit(delayed(1h), plain_function)));
	std::vector<task<int>> parts;

	parts.push_back(nap_or_throw(1h));
	parts.push_back(after(1s, 6));
	auto same = pool.spawn(chime::when_any(std::move(parts)));

	CHECK(!pool.advance(1s) && same.ready() && !mixed.ready() && !pool.advance(1s));
	const auto first = mixed.get();
	const auto second = same.get();

	CHECK(first.index == 1 && std::get<1>(first.value) == 5 && second.index == 1 &&
	      second.value == 6);
}

TEST(a_part_s_exception_is_not_lost_and_a_stop_reaches_every_part)
{
	chime::pool pool(manual());
	const chime::group group(pool, { .timeout = 2s });
	auto all = pool.spawn(chime::when_all(nap_or_throw(1h), after(1s, -1)));
	auto loser = pool.spawn(chime::when_any(after(1s, 1), after(1h, -2)));
	auto late = group.spawn(chime::when_all(nap_or_throw(1h), nap_or_throw(1h)));

	CHECK(!pool.advance(2s) && token::alive == 0 && late.wait() == std::errc::timed_out);
	CHECK(int_from([&] { all.get(); }) == -1 && int_from([&] { loser.get(); }) == -2);
}

TEST(coroutines_in_a_serial_group_need_no_lock_even_after_a_cancel)
{
	const chime::pool pool;
	const chime::group group(pool, { .max_running = 1 });
	int steps = 0, ended = 0;
	const auto run = [&]() -> task<> {
		for (std::error_code error; !error; error = co_await chime::sleep_for(0s))
			if (++steps == 2000)
				pool.post([&group] { group.cancel(); });
		ended++;
	};

	for (int i = 0; i < 8; i++)
		(void)group.spawn(run);
	CHECK(group.join() == std::errc::operation_canceled && ended > 0 && !pool.wait_idle());
}

TEST(a_hook_that_skips_a_run_ends_the_coroutine)
{
	int calls = 0;
	chime::pool pool(decorating(&calls));
	auto result = pool.spawn(nap(1s));

	CHECK(pool.run() == 1 && result.wait() == std::errc::operation_canceled);
}

/* Whatever else might resume a task outside its pool. */
template <class Awaitable>
constexpr bool task_can_await = requires(task<>::promise_type promise, Awaitable awaited)
{
	promise.await_transform(std::move(awaited));
};
static_assert(task_can_await<chime::event> && !task_can_await<chime::awaitable> &&
	      !task_can_await<std::suspend_always>);
