/* SPDX-License-Identifier: MIT */
/*
 * An API gateway in front of two replicas of a back end, which are in this process. Each request is
 * a coroutine with a deadline, retries and a hedge, and each tenant has a rate and a cap.
 */
#include <chime.hpp>

#include <cstdio>
#include <map>
#include <stdexcept>
#include <vector>

using namespace std::chrono_literals;
using rows = std::vector<long>;

struct request {
	std::string path;
	chime::duration patience = 1min;
};

struct unavailable : std::runtime_error {
	unavailable() : runtime_error("503") {}
};

/* /flaky fails twice, /lagging hangs on the first replica, and /hung on both. */
static chime::future<rows> call(chime::executor back_end, int replica, request asked, int attempt)
{
	const bool hangs = asked.path == "/hung" || (asked.path == "/lagging" && replica == 0);
	const bool fails = asked.path == "/flaky" && attempt < 2;

	return back_end.submit({ .delay = hangs ? 1h : 2ms },
			       [fails] { return fails ? throw unavailable() : rows(10000, 3); });
}

static chime::task<rows> call_later(chime::executor back_end, request asked, int attempt)
{
	if (const std::error_code error = co_await chime::sleep_for(10ms))
		throw std::system_error(error);
	co_return co_await call(back_end, 1, asked, attempt);
}

/* Asks the second replica too if the first is slow. The loser's call is cancelled. */
static chime::task<rows> hedge(chime::executor back_end, request asked, int attempt)
{
	auto first = co_await chime::when_any(call(back_end, 0, asked, attempt),
					      call_later(back_end, asked, attempt));

	co_return std::move(first.value);
}

static chime::task<rows> retry(chime::executor back_end, request asked)
{
	for (int attempt = 0;; attempt++) {
		try {
			co_return co_await hedge(back_end, asked, attempt);
		} catch (const unavailable &) {
			if (attempt == 4)
				throw;
		}
		if (const std::error_code error = co_await chime::sleep_for(5ms * (1 << attempt)))
			throw std::system_error(error);
	}
}

static chime::task<long> serve(chime::executor pool, chime::executor back_end, request asked)
{
	const rows found = co_await retry(back_end, asked);

	co_return chime::parallel_reduce(
		pool, found, 0L, [](long row) { return row * row; }, std::plus<>());
}

static std::string status_of(chime::future<long> &reply)
{
	const std::error_code error = reply.wait();

	if (error == std::errc::resource_unavailable_try_again)
		return "429";
	if (error == std::errc::timed_out)
		return "504";
	return error ? "502 " + error.message() : "200 " + std::to_string(reply.get());
}

int main()
{
	const chime::pool back_end({ .name = "back-end" }), pool({ .name = "gateway" });
	const chime::group server(pool);
	const chime::group_options limits{
		.max_active = 2, .max_waiting = 4, .interval = 10ms, .burst = 2
	};
	const chime::group calm(server, limits), noisy(server, limits);
	std::multimap<std::string, chime::future<long>> replies;

	/* A request's group is one member of its tenant's. Its time runs while it waits. */
	const auto accept = [&](const chime::group &tenant, const request &asked) {
		chime::group own(tenant, { .timeout = asked.patience, .name = "request" });

		replies.emplace(asked.path,
				own.spawn({ .name = "serve" }, serve(pool, back_end, asked)));
		own.detach();
	};

	for (int i = 0; i < 1000; i++)
		accept(noisy, { "/flood" });
	for (const char *path : { "/plain", "/flaky", "/lagging" })
		accept(calm, { path });
	accept(calm, { "/hung", 100ms });

	/* The drain: what has been accepted goes on, under its limits, for up to a minute. */
	server.expires_after(1min);
	calm.close();
	noisy.close();
	const bool has_drained = server.join() != std::errc::timed_out;
	std::map<std::string, int> counts;

	for (auto &[path, reply] : replies)
		counts[path + " " + status_of(reply)]++;
	for (const auto &[line, count] : counts)
		std::printf("%s: %d\n", line.c_str(), count);
	return has_drained ? 0 : 1;
}
