/* SPDX-License-Identifier: MIT */
/* Limits on starting, and callables that suspend. */
#include "harness.hpp"

TEST(a_group_has_a_rate_and_a_cap_that_can_change)
{
	chime::pool pool(manual());
	chime::group_options limits;
	int runs = 0;
	const auto count = [&runs] { runs++; };

	limits.max_active = CHIME_ZERO;
	limits.max_waiting = 4;
	const chime::group tenant(pool, limits);

	for (int i = 0; i < 4; i++)
		CHECK(tenant.post(count));
	CHECK(tenant.post(count).error() == std::errc::resource_unavailable_try_again);
	CHECK(!pool.advance(1h) && runs == 0 && pool.query(tenant.id()).waiting == 4);
	limits.max_active = 0;
	limits.interval = 1s;
	limits.burst = 2;
	CHECK(!tenant.set_limits(limits) && !pool.advance(1s - 1ns) && runs == 2);
	CHECK(!pool.advance(1ns) && runs == 3 && !pool.advance(1s) && runs == 4);
	CHECK(tenant.join() == std::errc::resource_unavailable_try_again);
	CHECK(chime::group(pool).set_limits(limits) == std::errc::invalid_argument);
}

TEST(a_callable_suspends_until_a_resume_its_timeout_or_a_stop)
{
	chime::pool pool(manual());
	int runs = 0;
	auto result = pool.submit([&runs] {
		if (runs++; !chime::this_task::stop_requested())
			CHECK(!chime::this_task::suspend(1s));
		return runs;
	});

	CHECK(pool.run() == 1 && !pool.resume(result.id()) && pool.run() == 1);
	CHECK(!pool.advance(1s) && runs == 3 && !result.ready());
	CHECK(result.cancel() == std::errc::device_or_resource_busy);
	CHECK(pool.run() == 1 && result.get() == 4);
	CHECK(chime::this_task::suspend() == std::errc::invalid_argument);
}
