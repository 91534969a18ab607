/* SPDX-License-Identifier: MIT */
/* Making, moving and ending a pool. */
#include "harness.hpp"

static chime::config impossible()
{
	chime::config config;

	config.core_workers = 3;
	config.max_workers = 2;
	return config;
}

TEST(a_pool_that_cannot_be_made_says_why)
{
	std::error_code error;
	const chime::pool pool(impossible(), error);

	CHECK(error == std::errc::invalid_argument);
	CHECK(pool.post([held = token()] {}).error() == error && pool.join() == error);
#ifdef __cpp_exceptions
	try {
		const chime::pool thrower(impossible());
		CHECK(false);
	} catch (const std::system_error &thrown) {
		CHECK(thrown.code() == error);
	}
#else
	CHECK(terminates([] { chime::pool{ impossible() }; }, "chime::pool: Invalid argument"));
#endif
}

TEST(a_pool_s_destructor_waits_though_a_copy_of_its_executor_lives)
{
	chime::executor copy;
	long_run run;
	{
		chime::pool pool;

		copy = pool;
		copy.post(std::ref(run));
		copy.after(1h, [copy, held = token()] {});
		await(run.started);
	}
	CHECK(run.finished && token::alive == 0);
	CHECK(copy.post([] {}).error() == refused_by_shutdown);
}

TEST(a_pool_moves_with_its_tasks)
{
	chime::pool first(manual());

	first.post([held = token()] {});
	chime::pool second = std::move(first);

	CHECK(token::alive == 1);
	first = std::move(second);
	CHECK(first.run() == 1);
}

TEST(join_runs_what_is_left_with_or_without_workers)
{
	for (const int workers : { 2, CHIME_ZERO }) {
		chime::config config;
		int runs = 0;

		config.max_workers = workers;
		chime::pool pool(config);

		pool.after(1ms, [&] {
			CHECK(pool.join() == std::errc::resource_deadlock_would_occur);
			runs++;
		});
		CHECK(!pool.join() && runs == 1 && !pool.join());
	}
}

TEST(wait_idle_waits_for_tasks_that_tasks_post)
{
	chime::pool pool;
	std::atomic<bool> ran{ false };

	pool.post([&] { pool.post([&] { ran = true; }); });
	CHECK(!pool.wait_idle() && ran);
}

TEST(join_says_if_a_task_s_own_task_was_refused)
{
	chime::pool pool(manual()), other(manual());

	pool.post([&pool] { pool.post(plain_function); });
	CHECK(pool.join() == refused_by_shutdown);
	CHECK(!other.shutdown() && !other.post(plain_function) && !other.join());
}

/* chime_destroy(), by --wrap. See main.cc. */
inline std::atomic<int> pools_freed;

TEST(a_pool_can_be_destroyed_by_its_own_task_and_waits_for_the_others)
{
	auto owner = std::make_unique<chime::pool>();
	const chime::pool &pool = *owner;
	const int before = pools_freed;
	long_run other;
	std::atomic<bool> has_posted{ false };

	pool.post(std::ref(other));
	pool.after(1h, [held = token()] {});
	await(other.started);
	pool.post([&] {
		await(has_posted);
		owner.reset();
		CHECK(other.finished && token::alive == 0);
	});
	has_posted = true;
	while (pools_freed == before)
		usleep(100);
}

TEST(so_can_a_loop_s_pool_by_a_run_or_a_done)
{
	for (const bool runs : { true, false }) {
		auto owner = std::make_unique<chime::pool>(manual());
		const chime::pool &pool = *owner;
		const chime::task_id id = pool.post([self = std::move(owner)] {});
		const int before = pools_freed;

		CHECK(runs ? pool.run() == 1 : !pool.cancel(id));
		CHECK(pools_freed == before + runs);
		const chime::pool next(manual());

		CHECK(pools_freed == before + 1);
	}
}

/* It is made before chime's error category, and so is destroyed after that would be. */
static std::optional<chime::pool> static_pool;

TEST(a_static_pool_drops_its_tasks_during_exit)
{
	const auto leave = [] {
		static_pool.emplace(manual());
		static_pool->post(
			{}, [] {},
			[](std::error_code error) {
				std::fputs(error.message().c_str(), stderr);
				std::abort();
			});
		CHECK(make_error_code(chime::errc::dropped));
		std::exit(0);
	};

	CHECK(terminates(leave, "Task dropped"));
}

TEST(an_executor_borrows_a_c_pool)
{
	const chime_config config = manual().native();
	chime_pool *pool = nullptr;
	int runs = 0;

	CHECK(chime_create(&config, &pool) == 0);
	chime::executor(pool).at(std::chrono::steady_clock::now() + 1s, [&runs] { runs++; });
	CHECK(chime_advance(pool, CHIME_SEC) == 0 && runs == 1 && chime_destroy(pool) == 0);
}
