// SPDX-License-Identifier: MIT
// Asio: steady timers and strands on an io_context that the workers run.
#include <asio.hpp>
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
};
