// SPDX-License-Identifier: MIT
// Asio: steady timers and strands on an io_context that the workers run, and coroutines.
#include <asio.hpp>
#include <optional>
#include <thread>
#include <vector>

#include "peer.h"

// steady_timer without the type-erased executor: smaller and faster.
using Clock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>,
					 asio::io_context::executor_type>;

static asio::io_context *io; // never freed, as it must outlive the timers
static std::vector<std::thread> runners;
static std::vector<asio::strand<asio::io_context::executor_type>> strands;

static void start(int workers)
{
	io = new asio::io_context(workers);
	static auto keep_running = asio::make_work_guard(*io);

	for (int i = 0; i < workers; i++)
		runners.emplace_back([] { io->run(); });
}

static void prepare(void *timer)
{
	new (timer) Timer(*io);
}

// Setting the expiry cancels a pending wait, so this serves to rearm too.
static void arm(void *timer, int64_t delay)
{
	static_cast<Timer *>(timer)->expires_after(std::chrono::nanoseconds(delay));
	static_cast<Timer *>(timer)->async_wait([timer](asio::error_code cancelled) {
		if (!cancelled)
			fired(timer);
	});
}

static void cancel(void *timer)
{
	static_cast<Timer *>(timer)->cancel();
}

static void submit(void *timer)
{
	asio::post(*io, [timer] { fired(timer); });
}

static void open_strands()
{
	for (int i = 0; i < STRANDS; i++)
		strands.push_back(asio::make_strand(*io));
}

static void post(intptr_t strand)
{
	asio::post(strands[strand], [strand] { posted(strand); });
}

// A player suspends by leaving its handler here, and is resumed by a post() of that. This is less
// work than a channel or a timer. A player's partner is always suspended, or has ended.
using Executor = asio::io_context::executor_type;
using Token = asio::use_awaitable_t<Executor>;
using Handler = asio::async_result<Token, void()>::handler_type;

static struct {
	alignas(128) std::optional<Handler> handler;
} suspended[2 * PAIRS];
static std::optional<asio::io_context> player_loops[LOOPS];

static void resume(int player)
{
	std::optional<Handler> handler = std::move(suspended[player].handler);

	suspended[player].handler.reset();
	if (handler)
		asio::post(std::move(*handler));
}

// The partner is resumed only once the handler is in place, so no lock is needed.
static auto suspend(int player, bool resume_partner)
{
	static const Token token;

	return asio::async_initiate<const Token &, void()>(
		[=](Handler &&handler) {
			suspended[player].handler.emplace(std::move(handler));
			if (resume_partner)
				resume(player ^ 1);
		},
		token);
}

static asio::awaitable<void, Executor> play(int player)
{
	co_await suspend(player, false);
	while (pass_ball(player))
		co_await suspend(player, true);
	resume(player ^ 1);
}

static void start_players(int players, int loops)
{
	for (int i = 0; i < loops; i++)
		player_loops[i].emplace(1); // the hint that one thread runs it
	for (int i = 0; i < players; i++)
		asio::co_spawn(player_loops[i % loops]->get_executor(), play(i), asio::detached);
	for (int i = 0; i < loops; i++)
		player_loops[i]->poll();
	for (int i = 0; i < players; i += 2)
		resume(i);
}

static void run_players(intptr_t loop)
{
	player_loops[loop]->run();
}

static void stop()
{
	io->stop();
	for (auto &runner : runners)
		runner.join();
}

const struct peer peer = {
	.start = start,
	.stop = stop,
	.timer_size = sizeof(Timer),
	.prepare = prepare,
	.arm = arm,
	.cancel = cancel,
	.rearm = arm,
	.submit = submit,
	.open_strands = open_strands,
	.post = post,
	.start_players = start_players,
	.run_players = run_players,
};
