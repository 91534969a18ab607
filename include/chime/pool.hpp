/* SPDX-License-Identifier: MIT */
/* Making and ending a pool. */
#ifndef CHIME_POOL_HPP
#define CHIME_POOL_HPP

#include "executor.hpp"

namespace chime
{

class pool : public executor
{
public:
	CHIME_EH_TAG pool() : pool(config()) {}

	/* Throws std::system_error; with -fno-exceptions, terminates. */
	CHIME_EH_TAG explicit pool(const config &settings)
	{
		if (const std::error_code error = create(settings))
			detail::raise("chime::pool", error);
	}

	/* After an error, every call on it gets std::errc::invalid_argument. */
	pool(const config &settings, std::error_code &error) { error = create(settings); }

	pool(pool &&) noexcept = default;

	pool &operator=(pool &&other) noexcept
	{
		if (this != &other) {
			finish();
			executor::operator=(std::move(other));
		}
		return *this;
	}

	/*
	 * Drops the pending tasks, asks the running ones to stop, and waits for them. From one of
	 * the pool's own callbacks it waits for the others, and the memory is freed later.
	 */
	~pool() { finish(); }

	/* As chime_shutdown() and chime_shutdown_now(): neither waits. */
	std::error_code shutdown(unsigned int flags = 0) const noexcept
	{
		return detail::error_of(chime_shutdown(native_handle(), flags));
	}

	std::error_code stop() const noexcept
	{
		return detail::error_of(chime_shutdown_now(native_handle(), nullptr, nullptr));
	}

	/*
	 * Shuts down, and waits for all tasks. With no workers, it runs them on this thread. If a
	 * task has had a task of its own refused, say by this shutdown, returns that error.
	 */
	std::error_code join(unsigned int flags = 0) const noexcept
	{
		/* A task may destroy this object. */
		const executor self = *this;
		chime_pool *const native = self.native_handle();
		int result = detail::is_in_callback_of(native) ? -EDEADLK
							       : chime_shutdown(native, flags);

		if (result)
			return detail::error_of(result);
		while (chime_run(native, CHIME_FOREVER, 0) >= 0)
			continue;
		result = chime_await_termination(native, CHIME_FOREVER);
		detail::orphans::reap();
		return detail::error_of(
			result ? result : self.state_->refusal.load(std::memory_order_relaxed));
	}

	/* As the C calls of the same names. */
	std::error_code wait_idle(duration timeout = forever) const noexcept
	{
		return detail::error_of(chime_wait_idle(native_handle(), timeout.count()));
	}

	std::error_code advance(duration length) const noexcept
	{
		const int result = chime_advance(native_handle(), length.count());

		detail::orphans::reap();
		return detail::error_of(result);
	}

	int run(duration timeout = {}, int limit = 0) const noexcept
	{
		const int result = chime_run(native_handle(), timeout.count(), limit);

		detail::orphans::reap();
		return result;
	}

	std::error_code dump(int fd = 2) const noexcept
	{
		return detail::error_of(chime_dump(native_handle(), fd));
	}

	/* All zero after an error. */
	chime_stats stats() const noexcept
	{
		chime_stats now{};

		chime_get_stats(native_handle(), &now);
		return now;
	}

private:
	std::error_code create(const config &settings)
	{
		const chime_config native = settings.native();
		const auto state = std::make_shared<detail::pool_state>();

		detail::orphans::reap();
		if (const int result = chime_create(&native, &state->native))
			return detail::error_of(result);
		pool_ = std::shared_ptr<chime_pool>(state, state->native);
		state_ = state.get();
		table_ = &detail::listeners::own();
		clock_ = native.clock;
		return {};
	}

	/* The wait is refused for each task that this thread holds up. */
	static int await_task(void *native, chime_id id, const chime_task *,
			      const chime_status *) noexcept
	{
		chime_cancel_sync(static_cast<chime_pool *>(native), id);
		return 0;
	}

	void finish() noexcept
	{
		chime_pool *const native = native_handle();

		if (stop() || chime_await_termination(native, CHIME_FOREVER) != -EDEADLK)
			return;
		chime_for_each(native, await_task, native);
		detail::orphans::add(*state_, pool_);
	}
};

} // namespace chime

#endif
