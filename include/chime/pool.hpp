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
	pool() : pool(config()) {}

	/* Throws std::system_error; with -fno-exceptions, terminates. */
	explicit pool(const config &settings)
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
	 * the pool's own callbacks that wait could never end, so it says so and terminates.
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

	/* Shuts down, and waits for all tasks. With no workers, it runs them on this thread. */
	std::error_code join(unsigned int flags = 0) const noexcept
	{
		if (chime_await_termination(native_handle(), 0) == -EDEADLK)
			return detail::error_of(-EDEADLK);
		if (const std::error_code error = shutdown(flags))
			return error;
		while (run(forever) >= 0)
			continue;
		return detail::error_of(chime_await_termination(native_handle(), CHIME_FOREVER));
	}

	/* As the C calls of the same names. */
	std::error_code wait_idle(duration timeout = forever) const noexcept
	{
		return detail::error_of(chime_wait_idle(native_handle(), timeout.count()));
	}

	std::error_code advance(duration length) const noexcept
	{
		return detail::error_of(chime_advance(native_handle(), length.count()));
	}

	int run(duration timeout = {}, int limit = 0) const noexcept
	{
		return chime_run(native_handle(), timeout.count(), limit);
	}

private:
	std::error_code create(const config &settings)
	{
		const chime_config native = settings.native();
		chime_pool *made = nullptr;
		const int result = chime_create(&native, &made);

		if (result == 0)
			pool_.reset(made, chime_destroy);
		clock_ = native.clock;
		return detail::error_of(result);
	}

	void finish() noexcept
	{
		if (!stop() && chime_await_termination(native_handle(), CHIME_FOREVER) == -EDEADLK)
			detail::die("chime::pool destroyed in one of its own callbacks",
				    detail::error_of(-EDEADLK));
	}
};

} // namespace chime

#endif
