/* SPDX-License-Identifier: MIT */
/*
 * Futures, and what they share with their tasks. The task has CHIME_KEEP, so that a wait is a
 * chime_wait(). The latch is for a .done that comes after the task's end: on another pool.
 */
#ifndef CHIME_FUTURE_HPP
#define CHIME_FUTURE_HPP

#include "callable.hpp"
#include "latch.hpp"

#include <optional>

namespace chime
{

class executor;

namespace detail
{

/* [task] the task's callbacks write; others read once .ended is set */
struct outcome_base : shared {
	std::exception_ptr exception; /* [task] */
	std::error_code error;	      /* [task] */
	listeners *table = nullptr;   /* [fixed] */
	chime_id group = 0;	      /* [fixed] */
	latch ended;

	/* An exception that the future has not taken goes to the group. */
	~outcome_base() override
	{
		if (exception && error == std::errc::state_not_recoverable) {
			news told{ std::move(exception) };

			table->tell(group, told);
		}
	}

	/* From .done. A .decorate hook may have skipped the run. */
	void settle(int end, int result, bool has_value) noexcept
	{
		if (exception && result == threw)
			error = error_of(threw);
		else if (!error)
			error = task_error(end, result);
		if (!error && (exception || !has_value))
			error = error_of(exception ? threw : -ECANCELED);
		ended.set();
	}
};

template <class T> struct outcome : outcome_base {
	std::optional<std::conditional_t<std::is_void_v<T>, nothing, T>> value; /* [task] */

	/* Stores what @f returns or throws, and returns the run's result. */
	template <class F> CHIME_EH_TAG int compute(F &&f) noexcept
	{
		exception = nullptr;
		CHIME_TRY
		{
			if constexpr (std::is_void_v<T>) {
				f();
				value.emplace();
			} else {
				value.emplace(f());
			}
			return 0;
		}
		CHIME_CATCH_ALL
		{
			return caught(exception);
		}
	}
};

/* A union and not a std::optional, which would be compiled again for each callable. */
template <class T, class F> struct promise final : outcome<T> {
	union {
		F f; /* [task] until .done */
	};

	template <class G> promise(std::in_place_t, G &&g) : f(std::forward<G>(g)) {}

	~promise() override
	{
		if (!this->ended.is_set())
			f.~F();
	}

	CHIME_EH_TAG static int run(void *arg) noexcept
	{
		promise *const self = state_of<promise>(arg);

		return self->compute(self->f);
	}

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		promise *const self = state_of<promise>(arg);

		self->f.~F();
		self->settle(end, result, self->value.has_value());
		self->release();
	}
};

/* The part of a future that does not depend on its value's type. */
class future_base
{
public:
	/* False once it has been moved from, or get() has taken the result. */
	bool valid() const noexcept { return state_ || id_.error(); }

	/* Whether wait() would return at once, after waiting up to @timeout for that. */
	bool wait_for(duration timeout) const noexcept
	{
		const int result = await(timeout.count());

		return result != -ETIMEDOUT && result != -EDEADLK;
	}

	bool ready() const noexcept { return wait_for({}); }

	/*
	 * Waits, as chime_wait() does, until the task has ended and its callable is destroyed. No
	 * error means that get() has a value; std::errc::state_not_recoverable, an exception.
	 */
	std::error_code wait() const noexcept
	{
		if (!state_)
			return id_.error() ? id_.error() : error_of(-EINVAL);
		const int result = await(CHIME_FOREVER);

		return result ? error_of(result) : state_->error;
	}

	/* For a chime::task to co_await, in the place of wait(). */
	struct [[nodiscard]] end {
		const future_base &of;
	};

	end ended() const noexcept { return { *this }; }

	/* As chime_cancel(). A run in progress is asked to stop, and still gives its result. */
	std::error_code cancel() const noexcept
	{
		return error_of(chime_cancel(pool_.get(), id_.native_handle()));
	}

	task_id id() const noexcept { return id_; }

protected:
	future_base() noexcept = default;
	future_base(future_base &&other) noexcept { swap(other); }

	future_base &operator=(future_base &&other) noexcept
	{
		future_base(std::move(other)).swap(*this);
		return *this;
	}

	~future_base()
	{
		if (state_)
			chime_release(pool_.get(), id_.native_handle());
	}

	int await(int64_t timeout) const noexcept
	{
		using clock = std::chrono::steady_clock;

		if (!state_ || state_->ended.is_set())
			return 0;
		const int64_t start = timeout > 0 && timeout < CHIME_FOREVER
					      ? duration(clock::now().time_since_epoch()).count()
					      : 0;
		const int end_of_task =
			chime_wait(pool_.get(), id_.native_handle(), timeout, nullptr);
		const std::chrono::nanoseconds deadline(saturate(wide{ start } + timeout));

		if (state_->ended.is_set())
			return 0;
		if (end_of_task < 0 && end_of_task != -ENOENT)
			return end_of_task;
		return timeout > 0 && state_->ended.wait_until(clock::time_point(deadline))
			       ? 0
			       : -ETIMEDOUT;
	}

	std::shared_ptr<chime_pool> pool_;
	share<outcome_base> state_;
	task_id id_;

private:
	friend class chime::executor;
	friend class future_wait;

	void swap(future_base &other) noexcept
	{
		pool_.swap(other.pool_);
		state_.swap(other.state_);
		std::swap(id_, other.id_);
	}
};

} // namespace detail

/* The result of submit() or spawn(). Destroying it neither waits for the task nor cancels it. */
template <class T> class [[nodiscard]] future : public detail::future_base
{
public:
	future() noexcept {} /* not defaulted, which would make an aggregate in C++17 */

	/* Waits, and takes the value. Throws what the task threw, or else wait()'s error. */
	CHIME_EH_TAG T get()
	{
		if (const int result = await(CHIME_FOREVER))
			detail::raise("chime::future::get", detail::error_of(result));
		const future taken = std::move(*this);

		if (taken.state_ && taken.state_->exception)
			std::rethrow_exception(std::exchange(taken.state_->exception, nullptr));
		if (const std::error_code error = taken.wait())
			detail::raise("chime::future::get", error);
		if constexpr (!std::is_void_v<T>)
			return std::move(*static_cast<detail::outcome<T> &>(*taken.state_).value);
	}
};

} // namespace chime

#endif
