/* SPDX-License-Identifier: MIT */
/* The code of docs/guide/cpp.md. A piece that is not called is an unused function, and an error. */
#include "harness.hpp"

/* g++ warns of a lambda in a static coroutine, unless that is in the main file. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
#include "cpp.inc"

TEST(guide_first_example)
{
	CHECK(answer() == 42);
}

TEST(guide_scheduling)
{
	chime::pool loop(manual()), workers;
	std::string reply;

	CHECK(!compress_for(loop, workers, reply) && loop.run(chime::forever) == 1);
	CHECK(reply == "compressed, and sent by the loop");
}

TEST(guide_timers_and_groups)
{
	chime::pool pool(manual());
	session client(pool);

	client.on_request();
	pool.advance(29s);
	client.on_request();
	CHECK(!pool.advance(29s) && client.requests == 2 && !client.is_idle);
	CHECK(!pool.advance(1s) && client.is_idle);
}

TEST(guide_parallel_loops)
{
	std::vector<double> values{ 1, 3 };

	CHECK(!normalize(chime::pool(), values) && values[0] == 0.25 && values[1] == 0.75);
}

TEST(guide_coroutines)
{
	chime::pool pool(manual()), stuck(manual());
	auto reply = serve(pool, stuck, pool), late = serve(pool, stuck, stuck);

	CHECK(!pool.advance(50ms - 1ns) && !reply.ready() && !pool.advance(1ns) &&
	      reply.get() == 42);
	CHECK(!pool.advance(2s) && late.wait() == std::errc::timed_out && stuck.run() == 0);
}

TEST(guide_own_coroutine_type)
{
	int seconds = 0;
	chime::pool pool(manual());

	count_seconds(pool, seconds);
	CHECK(!pool.advance(3s) && seconds == 3);
}
