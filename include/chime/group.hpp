/* SPDX-License-Identifier: MIT */
/* Groups. */
#ifndef CHIME_GROUP_HPP
#define CHIME_GROUP_HPP

#include "pool.hpp"

namespace chime
{

/* Owns the tasks, timers, groups and waiting coroutines that are scheduled through it. */
class group : public executor
{
public:
	group() noexcept = default;

	/* In a pool. If it is refused, error() and every later call say why. */
	explicit group(const pool &parent) noexcept : group(parent, {}) {}

	/* In a pool or in another group. */
	group(const executor &parent, const group_options &options) noexcept : executor(parent)
	{
		open(options.native());
	}

	/* Unless it is refused, @done(std::error_code) is called once, after the last member. */
	template <class Done>
	group(const executor &parent, const group_options &options, Done &&done) : executor(parent)
	{
		using box = detail::box<detail::nothing, std::decay_t<Done>, detail::group_error>;
		box *arg = new (std::nothrow) box(detail::nothing(), std::forward<Done>(done));

		if (!arg)
			group_ = -ENOMEM;
		else if (!open(options.native(arg, box::done)))
			delete arg;
	}

	group(group &&) noexcept = default;

	group &operator=(group &&other) noexcept
	{
		if (this != &other) {
			finish();
			executor::operator=(std::move(other));
		}
		return *this;
	}

	/* Cancels the members, and waits for them. From a member's callback it does not wait. */
	~group() { finish(); }

	/* Closes it and waits for its end. Returns how it ended, as @done is told. */
	std::error_code join() const noexcept
	{
		/* Here and below, a close may call @done, which may destroy this object. */
		const executor self = *this;
		int result = 0;

		if (const std::error_code refusal = close())
			return refusal;
		const int end =
			chime_wait(self.native_handle(), self.group_, CHIME_FOREVER, &result);

		return end < 0 ? detail::error_of(end) : detail::group_error(end, result);
	}

	/* Lets it end when it has no members. A timer is a member until it is destroyed. */
	std::error_code close() const noexcept
	{
		if (group_ < 0)
			return error();
		const int result = chime_group_close(native_handle(), group_);

		return detail::error_of(result == -ENOENT ? 0 : result);
	}

	/* Closes it, and lets the members go on without this object, which is then empty. */
	void detach() noexcept
	{
		const executor gone = std::exchange<executor>(*this, {});

		chime_release(gone.native_handle(), gone.group_);
		chime_group_close(gone.native_handle(), gone.group_);
	}

	using executor::cancel;

	/* Cancels the members, and does not wait for those that run. */
	std::error_code cancel() const noexcept { return group_ < 0 ? error() : cancel(id()); }

	/* Sets or moves the timeout. */
	std::error_code expires_after(duration delay) const noexcept
	{
		return group_ < 0 ? error() : reset(id(), delay);
	}

	std::error_code error() const noexcept { return id().error(); }
	task_id id() const noexcept { return task_id(group_); }

private:
	bool open(chime_group native) noexcept
	{
		native.group = group_;
		native.flags |= CHIME_KEEP;
		if (group_ >= 0)
			group_ = chime_group_open(native_handle(), &native);
		return group_ > 0;
	}

	void finish() noexcept
	{
		cancel_sync(id());
		chime_release(native_handle(), group_);
	}
};

} // namespace chime

#endif
