/* SPDX-License-Identifier: MIT */
/* Callables: where they are kept, and that each is destroyed once however its task ends. */
#include "harness.hpp"

TEST(a_small_trivial_callable_costs_no_allocation)
{
	chime::pool pool(manual());
	int runs = 0;
	const auto count = [&runs] { runs++; };
	const int before = allocations;

	plain_calls = 0;
	CHECK(pool.post(count) && pool.after(1s, count) && pool.at(pool.now() + 1s, count));
	CHECK(pool.every(1s, count));
	CHECK(pool.post(plain_function) && pool.post([] { plain_calls += 10; }));
	CHECK(pool.post([step = char{ 100 }] { plain_calls += step; }));
	const chime::timer timer(pool, count);
	const chime::group group(pool);

	CHECK(!timer.expires_after(1s) && group.post(count) && !pool.advance(2s));
	CHECK(runs == 7 && plain_calls == 111 && allocations == before);
}

TEST(any_other_callable_costs_one_allocation)
{
	chime::pool pool(manual());
	int a = 0, b = 0;
	const int before = allocations;

	CHECK(pool.post([&a, &b] { a = b = 1; }) && allocations == before + 1);
	CHECK(pool.post([held = token()] {}) && allocations == before + 2);
	CHECK(pool.submit([] { return 1; }).valid() && allocations == before + 3);
	CHECK(pool.run() == 3 && a == 1 && b == 1);
}

TEST(a_small_mutable_callable_keeps_its_state)
{
	chime::pool pool(manual());

	pool.every(1s, [runs = 0]() mutable { plain_calls = ++runs; });
	CHECK(!pool.advance(3s) && plain_calls == 3);
}

TEST(so_does_one_with_a_mutable_member_or_two_call_operators)
{
	struct counter {
		mutable int runs = 0;
		void operator()() const { plain_calls += ++runs; }
	};
	struct both {
		int runs = 0;
		void operator()() const { CHECK(false); }
		void operator()() { plain_calls += 10 * ++runs; }
	};
	chime::pool pool(manual());

	plain_calls = 0;
	CHECK(pool.every(1s, counter()) && pool.every(1s, both()));
	CHECK(!pool.advance(3s) && plain_calls == 66);
#ifdef __clang__
	CHECK(!pool.stop());
	pool = chime::pool(manual());
	CHECK(pool.every(1s, [inner = counter()] { inner(); }) && !pool.advance(3s) &&
	      plain_calls == 72);
#endif
}

TEST(an_overaligned_callable_is_aligned)
{
	struct alignas(256) wide {
		void operator()() const { CHECK(reinterpret_cast<uintptr_t>(this) % 256 == 0); }
	};
	chime::pool pool(manual());

	CHECK(pool.post(wide()) && pool.run() == 1);
}

static chime::task_id post_noting(const chime::executor &where, const chime::task_options &options,
				  std::error_code &outcome, int result = 0)
{
	outcome = no_outcome;
	return where.post(
		options, [held = token(), result] { return result; },
		[held = token(), &outcome](std::error_code error) {
			CHECK(std::exchange(outcome, error) == no_outcome);
		});
}

TEST(done_hears_of_each_end)
{
	chime::pool pool(manual());
	std::error_code completed, failed, cancelled, dropped;

	post_noting(pool, {}, completed, 7);
	post_noting(pool, {}, failed, -EIO);
	post_noting(pool, delayed(1h), dropped);
	CHECK(!pool.cancel(post_noting(pool, {}, cancelled)) && token::alive == 6);
	CHECK(pool.run() == 2 && token::alive == 2);
	CHECK(!pool.stop() && token::alive == 0);
	CHECK(!completed && failed == std::errc::io_error);
	CHECK(cancelled == std::errc::operation_canceled && cancelled != chime::errc::dropped);
	CHECK(dropped == std::errc::operation_canceled && dropped == chime::errc::dropped);
	CHECK(dropped.message() == "Task dropped");
}

TEST(a_refused_callable_is_destroyed_and_not_called)
{
	chime::pool pool(narrow(CHIME_FULL_REJECT));
	std::error_code outcome;

	CHECK(pool.post(plain_function));
	CHECK(post_noting(pool, {}, outcome).error() == std::errc::resource_unavailable_try_again);
	out_of_memory = true;
	CHECK(post_noting(pool, delayed(1s), outcome).error() == std::errc::not_enough_memory);
	out_of_memory = false;
	CHECK(pool.every(0s, plain_function).error() == std::errc::invalid_argument);
	pool.shutdown();
	CHECK(post_noting(pool, {}, outcome).error() == refused_by_shutdown);
	CHECK(outcome == no_outcome && token::alive == 0);
}

TEST(a_full_queue_may_end_a_task_inside_the_call)
{
	for (const auto policy :
	     { CHIME_FULL_RUN_HERE, CHIME_FULL_DROP_NEW, CHIME_FULL_DROP_OLDEST }) {
		std::error_code older, newer;
		chime::pool pool(narrow(policy));

		CHECK(post_noting(pool, {}, older) && post_noting(pool, {}, newer));
		CHECK(token::alive == 2 && !newer == (policy == CHIME_FULL_RUN_HERE));
		CHECK((newer == chime::errc::dropped) == (policy == CHIME_FULL_DROP_NEW));
		CHECK((older == chime::errc::dropped) == (policy == CHIME_FULL_DROP_OLDEST));
	}
}

TEST(a_task_that_is_taken_back_takes_its_callable_along)
{
	chime::pool from(manual()), to(manual());
	std::error_code outcome;
	int runs = 0;

	post_noting(from, {}, outcome);
	from.post([&runs] { runs++; });
	CHECK(take_back(from, to) == 2 && token::alive == 2);
	CHECK(to.run() == 2 && !outcome && runs == 1 && token::alive == 0);
}

TEST(a_decorated_task_runs_and_is_destroyed)
{
	int calls = 1, runs = 0;
	chime::pool pool(decorating(&calls));

	pool.post([&runs] { runs++; });
	pool.post([&runs, held = token()] { runs++; });
	CHECK(pool.run() == 2 && runs == 2 && token::alive == 0);
}

TEST(with_done_on_the_callable_is_destroyed_there)
{
	chime::pool pool(manual()), loop(manual());
	chime::task_options options;
	std::error_code outcome;

	options.done_on = loop.native_handle();
	post_noting(pool, options, outcome);
	CHECK(pool.run() == 1 && outcome == no_outcome && token::alive == 2);
	pool = chime::pool(manual());
	CHECK(loop.run() == 1 && !outcome && token::alive == 0);

	post_noting(pool, options, outcome);
	loop = chime::pool(manual());
	CHECK(pool.run() == 1 && !outcome && token::alive == 0);
}

TEST(a_task_can_retry_by_its_own_id)
{
	chime::pool pool(manual());
	int runs = 0;

	pool.post([&] {
		if (++runs < 3)
			CHECK(!pool.reset(chime::this_task::id(), 1s));
	});
	CHECK(!pool.advance(1s) && runs == 2 && !pool.advance(1h) && runs == 3);
}

#ifdef __cpp_exceptions
TEST(a_copy_that_throws_schedules_nothing)
{
	struct fragile {
		token held;
		fragile() = default;
		fragile(const fragile &) { throw 1; }
		void operator()() const {}
	} callable;
	chime::pool pool(manual());

	try {
		pool.post(callable);
		CHECK(false);
	} catch (int) {
		CHECK(pool.run() == 0 && token::alive == 1);
	}
}
#endif
