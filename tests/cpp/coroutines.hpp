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

TEST(a_coroutine_follows_a_task_that_is_taken_back)
{
	chime::pool from(manual()), to(manual());
	std::error_code outcome;

	note(chime::resume_on(from), outcome);
	CHECK(take_back(from, to) == 1 && outcome == no_outcome && to.run() == 1 && !outcome);
}

TEST(destroying_a_waiting_coroutine_cancels_its_task)
{
	chime::pool pool(manual());
	std::error_code outcome;

	note(chime::resume_on(pool), outcome).handle.destroy();
	CHECK(token::alive == 0 && pool.run() == 0 && outcome == no_outcome);
}

static spawned hop_in_place(chime::pool &pool, std::error_code expected)
{
	void *const depth = stack_depth();

	for (int i = 0; i < 3; i++) {
		const std::error_code error = co_await chime::resume_on(pool);

		CHECK(error == expected && stack_depth() == depth);
	}
	pool.stop();
}

TEST(a_full_queue_does_not_deepen_a_coroutine_s_stack)
{
	for (const auto policy : { CHIME_FULL_RUN_HERE, CHIME_FULL_DROP_NEW }) {
		chime::pool pool(narrow(policy));

		pool.post([] {});
		hop_in_place(pool, policy == CHIME_FULL_DROP_NEW ? chime::errc::dropped
								 : std::error_code());
		CHECK(pool.run() == -ESHUTDOWN);
	}
}

static spawned wait_after_a_cancel(chime::pool &pool, chime::group &group,
				   chime::future<void> &later)
{
	const std::error_code error = co_await chime::sleep_for(group, 1h);

	CHECK(error == std::errc::operation_canceled);
	CHECK(!later.ready());
	CHECK(group.join() == std::errc::resource_deadlock_would_occur);
	CHECK(pool.join() == std::errc::resource_deadlock_would_occur);
	group = {};
}

TEST(a_cancelled_coroutine_is_told_of_a_wait_that_might_never_end)
{
	chime::pool pool(manual());
	chime::group group(pool);
	auto later = pool.submit(delayed(2h), [] {});

	wait_after_a_cancel(pool, group, later);
	group.cancel();
	CHECK(!group.id() && !pool.advance(2h) && !later.wait());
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

/* Those destructors wait for tasks that the very call which resumed it has yet to reach. */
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
