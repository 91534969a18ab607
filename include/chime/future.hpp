/* SPDX-License-Identifier: MIT */
/* Futures, and what they share with their tasks. */
#ifndef CHIME_FUTURE_HPP
#define CHIME_FUTURE_HPP

#include "callable.hpp"
#include "time.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

namespace chime
{

namespace detail
{

/* What a task shares with a future or a coroutine. The last to let go deletes it. */
struct shared {
	std::atomic<int> owners{ 1 }; /* [any] */

	virtual ~shared() = default;
	void hold() noexcept { owners.fetch_add(1, std::memory_order_relaxed); }

	void release() noexcept
	{
		/* Pairs with itself: the last owner sees all that the others wrote. */
		if (owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
			delete this;
	}
};

struct releaser {
	void operator()(shared *state) const noexcept { state->release(); }
};

template <class State> using share = std::unique_ptr<State, releaser>;

/*
 * The pool in whose .done this thread is resuming a coroutine. Not inlined, as a compiler may keep
 * a thread-local's address across a co_await.
 */
[[gnu::noinline]] inline chime_pool *&ending_in() noexcept
{
	static thread_local chime_pool *pool;

	return pool;
}

/* [task] the task's callbacks write; others read once they have seen .ended */
template <class T> struct outcome : shared {
	std::optional<std::conditional_t<std::is_void_v<T>, nothing, T>> value; /* [task] */
	std::exception_ptr exception;						/* [task] */
	std::error_code error;							/* [task] */
	std::mutex mutex;
	std::condition_variable changed;
	bool ended = false; /* [mutex] */
};

template <class T, class F> struct promise final : outcome<T> {
	std::optional<F> f; /* [task] */

	template <class G> promise(std::in_place_t, G &&g) : f(std::in_place, std::forward<G>(g)) {}

	void compute()
	{
		if constexpr (std::is_void_v<T>) {
			(*f)();
			this->value.emplace();
		} else {
			this->value.emplace((*f)());
		}
	}

	static int run(void *arg) noexcept
	{
		promise *self = static_cast<promise *>(arg);

		self->exception = nullptr;
#ifdef __cpp_exceptions
		try {
			self->compute();
		} catch (...) {
			self->exception = std::current_exception();
			return -ENOTRECOVERABLE;
		}
#else
		self->compute();
#endif
		return 0;
	}

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		const share<promise> self(static_cast<promise *>(arg));

		self->f.reset();
		self->error =
			self->exception ? error_of(-ENOTRECOVERABLE) : task_error(end, result);
		/* A .decorate hook may have skipped the run. */
		if (!self->error && !self->value)
			self->error = error_of(-ECANCELED);
		self->mutex.lock();
		self->ended = true;
		self->mutex.unlock();
		self->changed.notify_all();
	}
};

} // namespace detail

/* The result of executor::submit(). Destroying it neither waits for the task nor cancels it. */
template <class T> class [[nodiscard]] future
{
public:
	future() noexcept = default;

	/* False once it has been moved from, or get() has taken the result. */
	bool valid() const noexcept { return state_ || id_.error(); }

	/* Whether the task has ended or was refused, after waiting up to @timeout for that. */
	bool wait_for(duration timeout) const noexcept
	{
		if (!state_)
			return true;
		std::unique_lock<std::mutex> lock(state_->mutex);
		const auto has_ended = [this] { return state_->ended; };

		/* This very thread may be the one that is to end the task, once we return. */
		if (timeout.count() <= 0 || detail::ending_in() == pool_.get())
			return has_ended();
		/* A condition variable adds the time to a timeout, and could overflow. */
		if (timeout.count() < CHIME_FOREVER / 2)
			return state_->changed.wait_for(
				lock, std::chrono::nanoseconds(timeout.count()), has_ended);
		state_->changed.wait(lock, has_ended);
		return true;
	}

	bool ready() const noexcept { return wait_for({}); }

	/*
	 * Waits until the task has ended and its callable is destroyed. No error means that get()
	 * has a value; std::errc::state_not_recoverable means that it has an exception.
	 */
	std::error_code wait() const noexcept
	{
		if (!state_)
			return id_.error() ? id_.error() : detail::error_of(-EINVAL);
		return wait_for(forever) ? state_->error : detail::error_of(-EDEADLK);
	}

	/* Waits, and takes the value. Throws what the task threw, or else wait()'s error. */
	T get()
	{
		if (!wait_for(forever))
			detail::raise("chime::future::get", detail::error_of(-EDEADLK));
		const future taken = std::exchange(*this, {});

		if (taken.state_ && taken.state_->exception)
			std::rethrow_exception(std::exchange(taken.state_->exception, nullptr));
		if (const std::error_code error = taken.wait())
			detail::raise("chime::future::get", error);
		if constexpr (!std::is_void_v<T>)
			return std::move(*taken.state_->value);
	}

	/* As chime_cancel(). A run in progress is asked to stop, and still gives its result. */
	std::error_code cancel() const noexcept
	{
		return detail::error_of(chime_cancel(pool_.get(), id_.native_handle()));
	}

private:
	friend class executor;

	std::shared_ptr<chime_pool> pool_;
	detail::share<detail::outcome<T>> state_;
	task_id id_;
};

} // namespace chime

#endif
