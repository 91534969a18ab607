/* SPDX-License-Identifier: MIT */
/* submit() and its future. */
#include "harness.hpp"

TEST(a_future_carries_any_value)
{
	chime::pool pool;
	auto negative = pool.submit([] { return -5; });
	auto owned = pool.submit([held = token()]() mutable { return std::move(held); });
	auto none = pool.submit([held = token()] {});

	CHECK(negative.valid() && !negative.wait() && negative.get() == -5);
	CHECK(!negative.valid() && negative.wait() == std::errc::invalid_argument);
	none.get();
	const token taken = owned.get();

	CHECK(token::alive == 1);
}

TEST(a_future_can_be_polled_and_cancelled)
{
	chime::pool pool;
	auto result = pool.submit(delayed(1h), [held = token()] {});
	const auto start = std::chrono::steady_clock::now();

	CHECK(!result.ready() && !result.wait_for(2ms));
	CHECK(std::chrono::steady_clock::now() - start >= 2ms);
	CHECK(!result.cancel() && token::alive == 0);
	CHECK(result.wait_for(std::chrono::hours::max()));
	CHECK(result.wait() == std::errc::operation_canceled);
}

TEST(a_future_and_its_pool_end_in_either_order)
{
	chime::future<int> ran, dropped;
	{
		chime::pool pool(manual());

		ran = pool.submit([] { return 1; });
		dropped = pool.submit(delayed(1h), [held = token()] { return 2; });
		(void)pool.submit([] { return token(); });
		CHECK(pool.run() == 2 && token::alive == 1);
	}
	CHECK(token::alive == 0 && ran.get() == 1 && dropped.wait() == chime::errc::dropped);
	CHECK(dropped.cancel() == std::errc::no_such_file_or_directory);
}

TEST(a_future_holds_a_refusal)
{
	chime::pool pool(manual());
	const auto submit = [&pool] { return pool.submit([held = token()] {}); };

	out_of_memory = true;
	CHECK(submit().wait() == std::errc::not_enough_memory);
	out_of_memory = false;
	pool.shutdown();
	const chime::future<void> refused = submit();

	CHECK(refused.valid() && refused.ready() && refused.wait() == refused_by_shutdown);
	CHECK(token::alive == 0);
}

TEST(a_future_follows_a_task_that_is_taken_back)
{
	chime::pool from(manual()), to(manual());
	auto result = from.submit([] { return 3; });

	CHECK(take_back(from, to) == 1 && !result.ready());
	CHECK(to.run() == 1 && result.get() == 3);
}

TEST(a_future_has_an_error_if_a_hook_skips_the_run)
{
	int calls = 0;
	chime::pool pool(decorating(&calls));
	auto result = pool.submit([] { return 3; });

	CHECK(pool.run() == 1 && result.wait() == std::errc::operation_canceled);
}

TEST(a_future_has_a_value_or_is_cancelled_when_the_two_race)
{
	chime::pool pool;

	for (int i = 0; i < 2000; i++) {
		auto result = pool.submit([i, held = token()] { return i; });

		if (i % 3 == 0)
			continue;
		if (i % 3 == 1 && !result.cancel())
			CHECK(result.wait() == std::errc::operation_canceled);
		else
			CHECK(result.get() == i);
	}
}

TEST(a_task_that_waits_for_a_future_runs_its_task)
{
	for (const int workers : { 1, CHIME_ZERO }) {
		chime::config config;

		config.max_workers = workers;
		const chime::pool pool(config);
		auto result = pool.submit([&pool] { return pool.submit([] { return 3; }).get(); });

		pool.run();
		CHECK(result.get() == 3);
	}
}

TEST(a_task_cannot_wait_for_its_own_future_and_a_future_frees_its_task)
{
	chime::pool pool(manual());
	chime::future<std::error_code> result;

	result = pool.submit([&result] { return result.wait(); });
	const chime::task_id id = result.id(), other = pool.submit(plain_function).id();

	CHECK(pool.run() == 2 && pool.query(other).error && !pool.query(id).error);
	CHECK(result.get() == std::errc::resource_deadlock_would_occur && pool.query(id).error);
}

/* With .done_on there are two waits: for the task, and then for its .done. */
TEST(a_future_s_wait_is_no_cancellation_point)
{
	static std::error_code outcome;
	const chime::pool pool, loop(manual());
	chime::task_options options = delayed(5ms);
	pthread_t thread;
	const auto wait = [](void *result) -> void * {
		pthread_cancel(pthread_self());
		outcome = static_cast<chime::future<void> *>(result)->wait();
		return nullptr;
	};

	options.done_on = loop.native_handle();
	auto result = pool.submit(options, plain_function);

	outcome = no_outcome;
	CHECK(pthread_create(&thread, nullptr, wait, &result) == 0 && !result.wait_for(20ms));
	CHECK(loop.run(chime::forever) == 1 && pthread_join(thread, nullptr) == 0 && !outcome);
}

TEST(a_future_s_wait_is_an_error_in_a_forked_child)
{
	static chime::future<void> result;
	const chime::pool pool(manual());
	const auto child = [] {
		CHECK(result.wait_for(1h));
		std::fputs(result.wait().message().c_str(), stderr);
		std::abort();
	};

	result = pool.submit(plain_function);
	CHECK(terminates(child, "No child processes"));
	result = {};
}

static void get_what_was_cancelled()
{
	chime::pool pool(manual());
	auto result = pool.submit([] {});

	result.cancel();
	result.get();
}

#ifdef __cpp_exceptions
TEST(get_throws_what_the_task_threw)
{
	chime::pool pool;
	auto result = pool.submit([held = token()]() -> int { throw 42; });
	chime_stats stats;

	CHECK(result.wait() == std::errc::state_not_recoverable && token::alive == 0);
	CHECK(!pool.join() && !chime_get_stats(pool.native_handle(), &stats) && stats.failed == 1);
	try {
		result.get();
		CHECK(false);
	} catch (int thrown) {
		CHECK(thrown == 42 && !result.valid());
	}
}

TEST(get_throws_an_error_as_system_error)
{
	try {
		get_what_was_cancelled();
		CHECK(false);
	} catch (const std::system_error &error) {
		CHECK(error.code() == std::errc::operation_canceled);
	}
}
#else
TEST(get_terminates_on_an_error)
{
	CHECK(terminates(get_what_was_cancelled, "chime::future::get: Operation canceled"));
}
#endif
