/* SPDX-License-Identifier: MIT */
/* Times, and the structs of options. */
#include "harness.hpp"

static_assert(chime::duration(3ms).count() == 3 * CHIME_MS);
static_assert(chime::duration(1.5s).count() == 1500 * CHIME_MS);
static_assert(chime::duration(std::chrono::duration<int, std::pico>(1)).count() == 1);
static_assert(chime::duration(std::chrono::hours::max()).count() == CHIME_FOREVER);
static_assert(chime::duration(std::chrono::hours::min()).count() < 0);
static_assert(chime::duration(std::chrono::duration<uint64_t>::max()).count() == CHIME_FOREVER);
static_assert(chime::duration(1e300s).count() == CHIME_FOREVER);
static_assert(chime::duration(9223372036s).count() == 9223372036 * CHIME_SEC);
static_assert(chime::duration(9223372037s).count() == CHIME_FOREVER);

/* Ticks that are no whole number of nanoseconds, and floats, whose products overflow or round. */
template <class Rep, intmax_t PerSecond> constexpr int64_t nanoseconds(Rep ticks)
{
	return chime::duration(std::chrono::duration<Rep, std::ratio<1, PerSecond>>(ticks)).count();
}

static_assert(nanoseconds<int64_t, 1L << 32>(1800L << 32) == 1800 * CHIME_SEC);
static_assert(nanoseconds<int64_t, 90000>(1790000000L * 90000 + 1) ==
	      1790000000 * CHIME_SEC + 11112);
static_assert(nanoseconds<int, 3>(1) == 333333334 && nanoseconds<int, 3>(-1) == -333333333);
static_assert(nanoseconds<float, 1>(86400) == 86400 * CHIME_SEC);
static_assert(nanoseconds<double, 1>(0.1) == 100 * CHIME_MS && nanoseconds<double, 1>(1e-30) == 1);
static_assert(chime::duration(std::chrono::duration<int64_t, std::exa>::max()).count() ==
	      CHIME_FOREVER);
static_assert(!std::is_convertible_v<int, chime::duration>);

/* Programs clear these with memset(), and keep them in unions. */
static_assert(std::is_trivial_v<chime_config> && std::is_trivial_v<chime_task> &&
	      std::is_trivial_v<chime_group>);

/* A field that chime.h gains belongs in chime.hpp too. */
static_assert(sizeof(chime_config) == offsetof(chime_config, stall_after) + sizeof(int64_t));
static_assert(sizeof(chime_task) == sizeof(chime::task_options) + 4 * sizeof(void *));
static_assert(sizeof(chime_group) == sizeof(chime::group_options) + 3 * sizeof(void *));

TEST(a_time_on_the_pool_s_own_clock_is_exact)
{
	const auto steady = std::chrono::steady_clock::now() + 1h;
	const auto wall = std::chrono::system_clock::now() + 1h;
	chime::config config;

	config.clock = CHIME_CLOCK_REALTIME;
	CHECK(chime::pool().to_pool_time(steady).time_since_epoch() == steady.time_since_epoch());
	CHECK(chime::pool(config).to_pool_time(wall).time_since_epoch() == wall.time_since_epoch());
}

TEST(a_time_on_another_clock_is_not_early_and_does_not_overflow)
{
	using wall = std::chrono::system_clock;
	const chime::pool pool(manual());
	const auto time = wall::now() + 1h;

	pool.advance(1min);
	const auto left = pool.to_pool_time(time) - pool.now();

	CHECK(left <= 1h && left >= time - wall::now());
	CHECK(pool.to_pool_time(wall::time_point::min()) == pool.now());
	CHECK(pool.to_pool_time(wall::time_point::max()) == chime::time_point::max());
}

TEST(a_clock_s_epoch_may_be_centuries_ago)
{
	struct ancient {
		using time_point = std::chrono::time_point<ancient, std::chrono::hours>;

		static time_point now() { return time_point(24h * 365 * 2000); }
	};

	CHECK(chime::pool(manual()).to_pool_time(ancient::now() + 1h).time_since_epoch() == 1h);
}

TEST(a_time_of_zero_in_a_config_is_not_the_default)
{
	chime::config config;

	CHECK(config.native().keep_alive == 0 && config.native().block_timeout == 0);
	config.keep_alive = config.block_timeout = 0s;
	CHECK(config.native().keep_alive == CHIME_ZERO);
	CHECK(config.native().block_timeout == CHIME_ZERO);
}

TEST(each_option_reaches_its_field)
{
	const chime::pool pool(manual());
	chime_pool *const loop = pool.native_handle();
	const chime_task t =
		chime::task_options{ 1ns, 2ns, 3ns, 4ns, 5, 6, 7, loop }.native({}, {});
	const chime_group g = chime::group_options{ loop, 1ns, 2, 3 }.native();
	chime::config config{ "name",
			      1,
			      2,
			      3ns,
			      4,
			      5,
			      6ns,
			      7ns,
			      8,
			      9,
			      10,
			      CHIME_FULL_BLOCK,
			      CHIME_CLOCK_MANUAL,
			      CHIME_BACKEND_FUTEX,
			      loop };

	config.before_run = [](void *, chime_id, void *) noexcept {};
	config.after_run = [](void *, chime_id, void *, int) noexcept {};
	config.worker_start = [](void *) noexcept { _exit(1); };
	config.worker_stop = [](void *) noexcept { _exit(2); };
	config.terminated = [](void *) noexcept { _exit(3); };
	config.wake = [](void *) noexcept { _exit(4); };
	config.slack = 11ns;
	const chime_config c = config.native();

	CHECK(t.delay == 1 && t.period == 2 && t.slack == 3 && t.jitter == 4 && t.priority == 5);
	CHECK(t.flags == 6 && t.rank == 7 && t.done_on == loop);
	CHECK(g.done_on == loop && g.timeout == 1 && g.max_running == 2 && g.flags == 3);
	CHECK(c.name == config.name && c.core_workers == 1 && c.max_workers == 2);
	CHECK(c.keep_alive == 3 && c.queue_capacity == 4 && c.max_tasks == 5);
	CHECK(c.block_timeout == 6 && c.spin == 7 && c.stack_size == 8 && c.shards == 9);
	CHECK(c.flags == 10 && c.slack == 11 && c.on_full == CHIME_FULL_BLOCK && c.context == loop);
	CHECK(c.clock == CHIME_CLOCK_MANUAL && c.backend == CHIME_BACKEND_FUTEX);
	CHECK(c.before_run == config.before_run && c.after_run == config.after_run);
	CHECK(c.worker_start == config.worker_start && c.worker_stop == config.worker_stop);
	CHECK(c.terminated == config.terminated && c.wake == config.wake);
}

#if __cplusplus >= 202002L
TEST(designated_initializers_may_skip_fields_under_wextra)
{
	const chime::pool pool({ .max_workers = CHIME_ZERO, .keep_alive = 1s });
	const chime::group group(pool, { .max_running = 1 });

	CHECK(group.post({ .priority = 1 }, [] {}) && pool.run() == 1);
}
#endif
