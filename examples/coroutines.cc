/* SPDX-License-Identifier: MIT */
/* Requests as coroutines: each goes from a loop to the workers and back, within its timeout. */
#include <chime.hpp>

#include <cstdio>

using namespace std::chrono_literals;

/* The least that a coroutine's type can be: it starts at once, and frees itself. */
struct detached {
	struct promise_type {
		detached get_return_object() { return {}; }
		std::suspend_never initial_suspend() { return {}; }
		std::suspend_never final_suspend() noexcept { return {}; }
		void return_void() {}
		void unhandled_exception() { std::terminate(); }
	};
};

static long sum_to(long last)
{
	long sum = 0;

	for (long i = 1; i <= last; i++)
		sum += i;
	return sum;
}

/* @request is a group of the workers, whose timeout ends the wait for a slow back end. */
static detached serve(chime::executor loop, chime::executor request, const char *name,
		      chime::duration back_end_takes, int &unanswered)
{
	const std::error_code error = co_await chime::sleep_for(request, back_end_takes);
	const long sum = error ? 0 : sum_to(1000);
	const std::error_code loop_error = co_await chime::resume_on(loop);

	if (loop_error)
		co_return;
	if (error)
		std::printf("%s: %s\n", name, error.message().c_str());
	else
		std::printf("%s: %ld\n", name, sum);
	unanswered--; /* only ever on the loop's thread */
}

int main()
{
	int unanswered = 2;
	chime::pool loop({ .max_workers = CHIME_ZERO });
	chime::pool workers({ .name = "work", .max_workers = 2 });
	chime::group quick(workers, { .timeout = 30s }), slow(workers, { .timeout = 50ms });

	serve(loop, quick, "quick", 10ms, unanswered);
	serve(loop, slow, "slow", 1h, unanswered);
	while (unanswered) // NOLINT(bugprone-infinite-loop): the coroutines count it down
		loop.run(chime::forever);
}
