/* SPDX-License-Identifier: MIT */
/* A coroutine is resumed exactly once, whatever becomes of its task. */
#include "harness.hpp"

/* Starts at once. Its frame is freed as it returns, so ASan would see a second resumption. */
struct spawned {
	struct promise_type {
		spawned get_return_object()
		{
			return { std::coroutine_handle<promise_type>::from_promise(*this) };
		}
		std::suspend_never initial_suspend() { return {}; }
		std::suspend_never final_suspend() noexcept { return {}; }
		void return_void() {}
		void unhandled_exception() { std::terminate(); }
	};

	std::coroutine_handle<> handle;
};

static spawned note(chime::awaitable wait, std::error_code &outcome)
{
	const token held;

	outcome = no_outcome;
	outcome = co_await wait;
	CHECK(outcome || chime::this_task::id());
}

TEST(a_coroutine_sleeps_and_goes_on_as_a_task)
{
	chime::pool pool(manual());
	std::error_code first, second;

	note(chime::sleep_for(pool, 1s), first);
	note(chime::sleep_until(pool, pool.now() + 2s), second);
	CHECK(!pool.advance(1s - 1ns) && first == no_outcome && !pool.advance(1ns) && !first);
	CHECK(second == no_outcome && !pool.advance(1s) && !second);
}

TEST(a_coroutine_hears_of_a_refusal_a_cancel_and_a_drop)
{
	std::error_code no_memory, refused, cancelled, dropped;
	{
		chime::pool pool(manual());

		out_of_memory = true;
		note(chime::resume_on(pool), no_memory);
		out_of_memory = false;
		const chime::group group(pool);

		note(chime::sleep_for(group, 1h), cancelled);
		note(chime::sleep_for(pool, 1h), dropped);
		CHECK(token::alive == 2);
	}
	CHECK(no_memory == std::errc::not_enough_memory && dropped == chime::errc::dropped);
	CHECK(cancelled == std::errc::operation_canceled && cancelled != dropped);
	chime::awaitable too_late = chime::resume_on(chime::pool(manual()));

	note(std::move(too_late), refused);
	CHECK(refused == refused_by_shutdown);
}

TEST(a_coroutine_is_resumed_once_however_often_a_hook_runs_its_task)
{
	for (int calls = 0; calls < 3; calls++) {
		chime::pool pool(decorating(&calls));
		std::error_code outcome;

		note(chime::resume_on(pool), outcome);
		CHECK(pool.run() == 1);
		CHECK(calls ? !outcome : outcome == std::errc::operation_canceled);
	}
}

TEST(a_coroutine_is_not_taken_back_but_goes_on_in_its_own_pool)
{
	chime::pool from(manual()), to(manual());
	std::error_code outcome;

	note(chime::resume_on(from), outcome);
	CHECK(take_back(from, to) == 0 && outcome == no_outcome && to.run() == 0);
	CHECK(from.run() == 1 && outcome == chime::errc::dropped);
}

TEST(a_cancelled_coroutine_goes_on_in_its_executor)
{
	chime::pool loop(manual());
	const chime::group group(loop), late(loop, { .timeout = 1s }), cut(loop);
	std::error_code cancelled, timed_out, dropped;

	note(chime::sleep_for(group, 1h), cancelled);
	note(chime::sleep_for(late, 1h), timed_out);
	note(chime::sleep_for(cut, 1h), dropped);
	CHECK(group.cancel() == std::errc::device_or_resource_busy && cancelled == no_outcome);
	CHECK(!loop.advance(1s) && cancelled == std::errc::operation_canceled &&
	      timed_out == cancelled);
	CHECK(!loop.join(CHIME_DROP_DELAYED) && dropped == chime::errc::dropped);
	CHECK(cut.join() == chime::errc::dropped);
}

TEST(destroying_a_waiting_coroutine_cancels_its_task)
{
	chime::pool pool(manual());
	std::error_code outcome;
	const chime::group group(pool);

	note(chime::sleep_for(group, 1h), outcome).handle.destroy();
	CHECK(token::alive == 0 && !pool.advance(0s) && outcome == no_outcome);
	CHECK(pool.stats().pending == 0 && !group.join());
}

static spawned hop(chime::executor where, std::error_code expected, int &hops)
{
	const void *deepest = nullptr;

	for (hops = 0; hops < 5; hops++) {
		const std::error_code error = co_await chime::resume_on(where);

		deepest = deepest ? deepest : stack_depth();
		CHECK(error == expected && stack_depth() >= deepest);
	}
}

TEST(a_full_queue_does_not_deepen_a_coroutine_s_stack)
{
	for (int scene = 0; scene < 4; scene++) {
		const bool drops = scene % 2;
		chime::pool pool(narrow(drops ? CHIME_FULL_DROP_NEW : CHIME_FULL_RUN_HERE));
		const chime::group group(pool);
		chime::task_options last;
		int hops = 0;

		/* It keeps the queue full. */
		last.priority = CHIME_PRIORITY_MIN;
		pool.post(last, plain_function);
		hop(scene / 2 ? chime::executor(group) : pool,
		    drops ? chime::errc::dropped : std::error_code(), hops);
		while (hops < 5) // NOLINT(bugprone-infinite-loop): the coroutine counts
			CHECK(pool.run({}, 1) == 1);
	}
}

static spawned wait_after_a_cancel(chime::pool &pool, chime::group &group)
{
	const std::error_code error = co_await chime::sleep_for(group, 1h);

	CHECK(error == std::errc::operation_canceled && chime::this_task::stop_requested());
	CHECK(!pool.submit(plain_function).wait());
	CHECK(group.join() == std::errc::resource_deadlock_would_occur);
	CHECK(pool.join() == std::errc::resource_deadlock_would_occur);
	group = {};
}

TEST(a_cancelled_coroutine_waits_as_any_task_does)
{
	chime::pool pool(manual());
	chime::group group(pool);

	wait_after_a_cancel(pool, group);
	group.cancel();
	CHECK(!pool.advance(0s) && !group.id());
}

static spawned shuttle(chime::executor here, chime::executor there, std::atomic<bool> &is_busy)
{
	const token held;

	for (int hops = 0;; hops++) {
		const std::error_code error = co_await chime::resume_on(hops % 2 ? here : there);

		if (error)
			co_return;
		if (hops == 50)
			is_busy = true;
	}
}

TEST(coroutines_that_move_between_pools_all_return_when_one_stops)
{
	for (int round = 0; round < 10; round++) {
		std::atomic<bool> is_busy{ false };
		const chime::pool here, there;
		const chime::group group(there);

		for (int i = 0; i < 16; i++)
			shuttle(here, group, is_busy);
		await(is_busy);
		if (round % 2)
			here.stop();
	}
}

static spawned own_a_group_and_a_timer(chime::executor outer, std::error_code &outcome)
{
	const chime::group inner(outer, {});
	const chime::timer timer(outer, [held = token()] {});

	inner.after(1h, [held = token()] {});
	inner.post([held = token()] {});
	outcome = co_await chime::sleep_for(outer, 1h);
}

TEST(a_cancelled_coroutine_can_destroy_other_members)
{
	for (int scene = 0; scene < 6; scene++) {
		chime::pool pool(manual());
		const chime::group outer(pool, { .max_running = scene % 2 });
		std::error_code first, second;

		own_a_group_and_a_timer(outer, first);
		own_a_group_and_a_timer(outer, second);
		if (scene / 2 == 0)
			outer.cancel();
		else if (scene / 2 == 1)
			pool.stop();
		else
			CHECK(!outer.expires_after(1s) && !pool.advance(1s));
		CHECK(outer.join() && token::alive == 0);
		CHECK(first == std::errc::operation_canceled && second == first);
	}
}
