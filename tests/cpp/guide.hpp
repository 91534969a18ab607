/* SPDX-License-Identifier: MIT */
/* The code of docs/guide/cpp.md. A piece that is not called is an unused function, and an error. */
#include "harness.hpp"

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

TEST(guide_coroutines)
{
	int seconds = 0;
	chime::pool pool(manual());

	count_seconds(pool, seconds);
	CHECK(!pool.advance(3s) && seconds == 3);
}
