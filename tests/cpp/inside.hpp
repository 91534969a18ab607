/* SPDX-License-Identifier: MIT */
/* Seeing inside a pool, and what a run can ask about itself. */
#include "harness.hpp"

TEST(a_stalled_task_is_reported_by_name)
{
	static std::atomic<chime_id> stalled;
	static std::atomic<bool> has_stalled;
	chime::config config;
	chime::group_options batch;
	chime::task_options named;
	long_run run;

	config.on_stall = [](void *, chime_id id) noexcept { stalled = id, has_stalled = true; };
	config.stall_after = 30ms;
	batch.name = "nightly";
	named.name = "backup";
	const chime::pool pool(config);
	const chime::group group(pool, batch);
	const chime::task_id id = group.post(named, std::ref(run));

	await(has_stalled);
	const chime::task_status status = pool.query(id);
	const std::string dump = written([&pool](int fd) { CHECK(!pool.dump(fd)); });

	CHECK(stalled == id.native_handle() && status.state == CHIME_RUNNING);
	CHECK(status.elapsed > 0s && status.thread > 0 && pool.stats().longest_elapsed > 0);
	CHECK(has(dump, "nightly") && has(dump, "backup"));
	CHECK(pool.query({}).error == std::errc::no_such_file_or_directory);
}

TEST(a_run_knows_its_deadline_its_group_and_why_it_is_stopped)
{
	chime::pool pool(manual());
	const chime::group group(pool);
	std::error_code outcome = no_outcome;

	group.expires_after(5s);
	group.after(2s, [&] {
		CHECK(chime::this_task::time_left() == 3s && !chime::this_task::stop_reason());
		outcome = chime::this_task::group(pool).after(1h, [held = token()] {}).error();
		group.expires_after(0s);
		CHECK(chime::this_task::stop_reason() == std::errc::timed_out);
	});
	CHECK(!pool.advance(2s) && !outcome && token::alive == 0);
	CHECK(chime::this_task::time_left() == chime::forever);
}
