/* SPDX-License-Identifier: MIT */
/* parallel_invoke(), parallel_for() and parallel_reduce(). */
#include "harness.hpp"

#include <vector>

static long fibonacci(const chime::executor &pool, int n)
{
	long left = n, right = 0;

	if (n > 1)
		CHECK(!chime::parallel_invoke(
			pool, [&] { left = fibonacci(pool, n - 1); },
			[&] { right = fibonacci(pool, n - 2); }));
	return left + right;
}

TEST(parallel_invoke_calls_each_once_and_at_the_same_time)
{
	const chime::pool pool;
	std::atomic<bool> first{ false }, last{ false };
	const int before = allocations;

	CHECK(fibonacci(pool, 18) == 2584 && allocations == before);
	const std::error_code error = chime::parallel_invoke(
		pool, [&] { first = true, await(last); }, [] { return -EIO; },
		[&] { last = true, await(first); });

	CHECK(error == std::errc::io_error);
}

TEST(parallel_for_covers_indices_spans_and_elements)
{
	const chime::pool pool;
	std::vector<int> counts(5000);
	const auto count = [&counts](int i) { counts.at(i + 2500)++; };
	const auto count_span = [&counts](size_t from, size_t to) {
		while (from < to)
			counts.at(from++)++;
	};
	const int before = allocations;

	CHECK(!chime::parallel_for(pool, -2500, 2500, count) &&
	      !chime::parallel_for(pool, 9, -9, count));
	CHECK(!chime::parallel_for(pool, counts.size(), count_span));
	CHECK(!chime::parallel_for(pool, size_t{ 0 }, -1, count_span));
	CHECK(!chime::parallel_for(pool, counts, [](int &one) { one++; }));
	CHECK(allocations == before && counts == std::vector<int>(5000, 3));
	CHECK(chime::parallel_for(pool, SIZE_MAX, [](size_t) { return -EIO; }) ==
	      std::errc::io_error);
}

/* To join two spans is associative, but fails unless they come in order. */
struct span {
	long from, to;
};

static span join_spans(span left, span right)
{
	CHECK(left.to == right.from);
	return { left.from, right.to };
}

static span span_at(long i)
{
	return { i, i + 1 };
}

TEST(parallel_reduce_keeps_the_order)
{
	const chime::pool pool;
	const int before = allocations;

	for (const long count : { 0, 1, 7, 1000, 300000 }) {
		const span all =
			chime::parallel_reduce(pool, count, span{ -1, 0 }, span_at, join_spans);

		CHECK(all.from == -1 && all.to == count);
	}
	CHECK(allocations == before);
}

TEST(it_does_so_when_an_early_item_is_the_last_to_finish)
{
	const chime::pool pool;
	std::atomic<bool> is_overtaken{ false };
	const auto lag = [&is_overtaken](long i) {
		if (i == 0)
			await(is_overtaken);
		if (i == 100)
			is_overtaken = true;
		return span_at(i);
	};

	CHECK(chime::parallel_reduce(pool, 1000L, span{}, lag, join_spans).to == 1000);
}

/* With every worker in the loop, only a timer can end it. */
TEST(timers_run_during_a_reduction)
{
	chime::config config;

	config.max_workers = 2;
	const chime::pool pool(config);
	auto loop = pool.submit([&pool] {
		std::error_code error;

		pool.after(5ms, [&pool, id = chime::this_task::id()] { pool.cancel(id); });
		chime::parallel_reduce(pool, LONG_MAX, span{}, span_at, join_spans, error);
		return error;
	});

	CHECK(loop.get() == std::errc::operation_canceled);
}

TEST(a_group_s_timeout_stops_its_member_s_loops)
{
	const chime::pool pool;
	const chime::group group(pool);
	const auto loop = [&] {
		std::error_code error;

		group.expires_after(1ms);
		chime::parallel_reduce(pool, LONG_MAX, span{}, span_at, join_spans, error);
		CHECK(error == std::errc::timed_out);
		return chime::parallel_for(pool, SIZE_MAX, [](size_t) {});
	};

	CHECK(group.submit(loop).get() == std::errc::timed_out);
}

#ifdef __cpp_exceptions
TEST(a_piece_s_exception_comes_to_the_caller)
{
	const chime::pool pool;
	const auto fussy = [](long i) { return i % 1000 == 999 ? throw 7 : 0; };
	const auto fussy_span = [&fussy](long i) { return span_at(i + fussy(i)); };
	const auto last = [&fussy] { fussy(999); };

	CHECK(int_from([&] { chime::parallel_invoke(pool, last, last); }) == 7);
	CHECK(int_from([&] { (void)chime::parallel_for(pool, LONG_MAX, fussy); }) == 7);
	CHECK(int_from([&] {
		      chime::parallel_reduce(pool, LONG_MAX, span{}, fussy_span, join_spans);
	      }) == 7);
}
#endif
