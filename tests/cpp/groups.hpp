/* SPDX-License-Identifier: MIT */
/* chime::group. */
#include "harness.hpp"

TEST(a_group_with_a_limit_of_one_needs_no_lock)
{
	chime::pool pool;
	chime::group_options options;
	int sum = 0;

	options.max_running = 1;
	const chime::group group(pool, options);

	for (int i = 0; i < 1000; i++)
		CHECK(group.post([&sum] { sum++; }));
	CHECK(!group.join() && sum == 1000 && !group.join());
	CHECK(group.post([] {}).error() == std::errc::no_such_file_or_directory);
}

TEST(a_group_s_destructor_ends_all_that_is_in_it)
{
	chime::pool pool;
	chime::group inner;
	chime::timer timer;
	chime_stats stats;
	long_run run;
	{
		const chime::group group(pool);

		inner = chime::group(group, {});
		timer = chime::timer(group, [held = token()] {});
		inner.every(1h, [held = token()] {});
		inner.post(std::ref(run));
		await(run.started);
	}
	CHECK(run.finished && token::alive == 0 && inner.join() == std::errc::operation_canceled);
	const chime_id id = inner.id().native_handle();

	inner = {};
	CHECK(chime_release(pool.native_handle(), id) == -ENOENT);
	CHECK(chime_get_stats(pool.native_handle(), &stats) == 0 && stats.groups == 0);
}

static int count_leaves(const chime::pool &pool, int depth)
{
	if (depth == 0)
		return 1;
	const chime::group halves(pool);
	const auto half = [&pool, depth] { return count_leaves(pool, depth - 1); };
	auto left = halves.submit(half), right = halves.submit(half);

	CHECK(!halves.join());
	return left.get() + right.get();
}

TEST(a_task_can_fork_and_join_on_one_worker)
{
	chime::config config;

	config.max_workers = 1;
	const chime::pool pool(config);

	CHECK(pool.submit([&pool] { return count_leaves(pool, 5); }).get() == 32);
}

TEST(a_group_says_how_it_ended)
{
	chime::pool pool(manual());
	chime::group_options fail_fast, no_time;

	fail_fast.flags = CHIME_FAIL_FAST;
	no_time.timeout = 0s;
	const chime::group failed(pool, fail_fast), at_once(pool, no_time), late(pool),
		cancelled(pool), dropped(pool);

	failed.post([] { return -EIO; });
	for (const chime::group *group : { &failed, &at_once, &late, &cancelled, &dropped })
		CHECK(group->after(1h, [held = token()] {}));
	CHECK(!late.expires_after(1s) && !cancelled.cancel() && !pool.advance(1s) && !pool.stop());
	CHECK(failed.join() == std::errc::io_error);
	CHECK(at_once.join() == std::errc::timed_out && late.join() == std::errc::timed_out);
	CHECK(cancelled.join() == std::errc::operation_canceled);
	CHECK(dropped.join() == chime::errc::dropped);
}

TEST(a_detached_group_calls_done_after_its_members)
{
	chime::pool pool(manual());
	std::error_code outcome = no_outcome;
	{
		chime::group group(pool, {}, [&outcome, held = token()](std::error_code error) {
			CHECK(token::alive == 1);
			outcome = error;
		});

		group.after(1s, [held = token()] {});
		group.detach();
		CHECK(group.post([] {}).error() == std::errc::invalid_argument);
	}
	CHECK(outcome == no_outcome && !pool.advance(1s) && !outcome && token::alive == 0);
}

TEST(a_group_can_be_destroyed_by_a_member_or_by_its_own_done)
{
	chime::pool pool(manual());
	std::optional<chime::group> group(pool);

	group->after(1h, [held = token()] {});
	group->post([&group] {
		CHECK(group->join() == std::errc::resource_deadlock_would_occur);
		group.reset();
	});
	CHECK(!pool.advance(0s) && !group && token::alive == 0);

	std::unique_ptr<chime::group> owner;

	owner.reset(new chime::group(pool, {}, [&owner](std::error_code) { owner.reset(); }));
	CHECK(!owner->close() && !pool.advance(0s) && !owner);
}

TEST(a_group_outlives_its_pool)
{
	chime::group group;
	{
		chime::pool pool;

		group = chime::group(pool);
		group.after(1h, [held = token()] {});
	}
	CHECK(token::alive == 0 && group.join() == chime::errc::dropped);
}

TEST(a_group_that_was_refused_lets_nothing_run_outside_it)
{
	chime::pool pool(manual());
	chime::group_options options;

	options.max_running = -1;
	const chime::group group(pool, options,
				 [held = token()](std::error_code) { CHECK(false); });
	const std::error_code error = group.error();

	CHECK(error == std::errc::invalid_argument && token::alive == 0);
	CHECK(group.post([] {}).error() == error && chime::group(group, {}).error() == error);
	CHECK(group.join() == error && group.cancel() == error && pool.run() == 0);
}

/* The last reference goes inside a member's .done, while the other members are being cancelled. */
TEST(a_member_s_callable_can_own_the_group_and_its_timers)
{
	struct session {
		chime::timer early, late;
		chime::group group, inner;
	};

	for (int scene = 0; scene < 4; scene++) {
		chime::pool pool(manual());
		chime::group_options options;
		auto owner = std::make_unique<session>();
		session &s = *owner;

		options.max_running = scene % 2;
		s.group = chime::group(pool, options);
		s.early = chime::timer(s.group, [held = token()] {});
		s.group.after(1h, [self = std::move(owner)] {});
		s.late = chime::timer(s.group, [held = token()] {});
		s.inner = chime::group(s.group, {});
		s.inner.after(1h, [held = token()] {});
		if (scene / 2)
			pool.stop();
		else
			s.group.cancel();
		CHECK(token::alive == 0);
	}
}

TEST(a_group_tells_of_a_member_that_was_refused)
{
	chime::pool pool(narrow(CHIME_FULL_REJECT));
	chime::group_options race, senseless;
	std::error_code told = no_outcome;

	race.flags = CHIME_FIRST_WINS;
	senseless.max_running = -1;
	const chime::group full(pool, {}, [&told](std::error_code error) { told = error; });
	const chime::group won(pool, race), lost(pool, race), outer(pool), parent(pool), cut(pool);
	chime::group inner(outer, {});

	CHECK(won.post(plain_function) && chime::group(parent, senseless).error());
	for (const chime::group *group : { &full, &won, &lost, &std::as_const(inner) })
		CHECK(!group->post(plain_function));
	inner.detach();
	CHECK(pool.run() == 1 && !won.join() && parent.join() == std::errc::invalid_argument);
	for (const chime::group *group : { &full, &lost, &outer })
		CHECK(group->join() == std::errc::resource_unavailable_try_again);
	CHECK(told == std::errc::resource_unavailable_try_again);
	CHECK(!pool.shutdown() && !cut.post(plain_function) && cut.join() == refused_by_shutdown);
}

TEST(an_inner_group_s_timeout_is_not_the_outer_one_s)
{
	chime::pool pool(manual());
	const chime::group outer(pool), inner(outer, {});

	CHECK(!inner.expires_after(1s) && !pool.advance(1s) &&
	      inner.join() == std::errc::timed_out);
	CHECK(outer.join() == chime::errc::member_timed_out &&
	      outer.join() != std::errc::timed_out);
	CHECK(outer.join() != std::errc::operation_canceled);
}

TEST(a_member_that_gives_up_after_the_timeout_is_no_winner)
{
	const chime::pool pool;
	chime::group_options race;
	long_run run;

	race.flags = CHIME_FIRST_WINS;
	const chime::group group(pool, race);

	group.post(std::ref(run));
	await(run.started);
	CHECK(!group.expires_after(1ms) && group.join() == std::errc::timed_out);
}

TEST(a_forked_child_has_groups_of_its_own)
{
	static chime::group *inherited;
	const chime::pool pool(manual());
	chime::group group(pool);
	const auto child = [] {
		const chime::pool own_pool(manual());
		const chime::group own(own_pool);

		CHECK(inherited->join() == std::errc::no_child_process);
		*inherited = {};
		own.every(0s, plain_function);
		std::fputs(own.join().message().c_str(), stderr);
		std::abort();
	};

	inherited = &group;
	CHECK(terminates(child, "Invalid argument"));
}
