/* SPDX-License-Identifier: MIT */
/* Groups. Each has CHIME_KEEP, for join(), and a listener: its own, or that of its done. */
#ifndef CHIME_GROUP_HPP
#define CHIME_GROUP_HPP

#include "pool.hpp"

namespace chime
{

namespace detail
{

/* A done may come after the group's object has gone, so the two share the listener. */
struct group_done_base : shared {
	listeners *table = nullptr; /* [fixed] */
	listener ear;

	~group_done_base() override
	{
		if (table)
			table->remove(ear);
	}
};

template <class Done> struct group_done final : group_done_base {
	std::optional<Done> on_end;

	template <class H>
	group_done(std::in_place_t, H &&h) : on_end(std::in_place, std::forward<H>(h))
	{
	}

	static void done(void *arg, chime_id id, chime_state end, int result) noexcept
	{
		group_done *const self = static_cast<group_done *>(arg);
		const std::error_code error = self->table->outcome(&self->ear, id, end, result);

		if constexpr (takes_exception<Done>)
			(*self->on_end)(error, self->table->exception(self->ear, id));
		else
			(*self->on_end)(error);
		self->on_end.reset();
		self->release();
	}
};

} // namespace detail

/* Owns the tasks, timers, groups and coroutines that are scheduled through it. */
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

	/*
	 * Unless it is refused, @done(std::error_code) or @done(std::error_code,
	 * std::exception_ptr) is called once, after the last member.
	 */
	template <class Done>
	CHIME_EH_TAG group(const executor &parent, const group_options &options, Done &&done)
	    : executor(parent)
	{
		using state = detail::group_done<std::decay_t<Done>>;
		state *const made =
			new (std::nothrow) state(std::in_place, std::forward<Done>(done));

		done_.reset(made);
		if (!made) {
			group_ = refuse(-ENOMEM).native_handle();
			return;
		}
		made->table = table_;
		made->hold();
		if (!open(options.native(made, state::done))) {
			made->owners.fetch_sub(1, std::memory_order_relaxed);
			done_.reset();
		}
	}

	group(group &&other) noexcept { take(other); }

	group &operator=(group &&other) noexcept
	{
		if (this != &other) {
			finish();
			take(other);
		}
		return *this;
	}

	/* Cancels the members, and waits for them. From a member's callback it does not wait. */
	~group() { finish(); }

	/*
	 * Closes it and waits for its end. Returns how it ended, as @done is told: success only if
	 * no member failed, threw or was refused, or else if one has won.
	 */
	std::error_code join() const noexcept
	{
		/* Here and below, a callback may destroy this object. */
		const executor self = *this;
		int result = 0;

		if (const std::error_code refusal = close())
			return refusal;
		const int end =
			chime_wait(self.native_handle(), self.group_, CHIME_FOREVER, &result);

		if (end < 0)
			return detail::error_of(end);
		return self.table_->outcome(nullptr, self.group_, end, result);
	}

	/* The first exception from a member that no future or done has taken, or null. */
	std::exception_ptr exception() const noexcept
	{
		return pool_ && group_ > 0 ? table_->exception(ear(), group_) : nullptr;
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
		stop_listening(true);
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

	/* As chime_group_set_limits(): takes .max_active, .max_waiting, .interval and .burst. */
	std::error_code set_limits(const group_options &limits) const noexcept
	{
		const chime_group native = limits.native();

		return group_ < 0 ? error()
				  : detail::error_of(chime_group_set_limits(native_handle(), group_,
									    &native));
	}

	std::error_code error() const noexcept { return id().error(); }
	task_id id() const noexcept { return task_id(group_); }

private:
	detail::listener &ear() const noexcept { return done_ ? done_->ear : ear_; }

	bool open(chime_group native) noexcept
	{
		native.group = group_;
		native.flags |= CHIME_KEEP;
		ear().first_wins = native.flags & CHIME_FIRST_WINS;
		const chime_id made =
			group_ < 0 ? group_ : chime_group_open(native_handle(), &native);

		if (made > 0)
			table_->add(ear(), made, group_);
		else
			refuse(static_cast<int>(made));
		group_ = made;
		may_be_serial_ |= native.max_running == 1;
		return made > 0;
	}

	void take(group &other) noexcept
	{
		executor::operator=(std::exchange<executor>(other, {}));
		done_ = std::move(other.done_);
		if (table_)
			table_->move(other.ear_, ear_);
	}

	/* What no join() has told goes to the group outside. An exception with none terminates. */
	void stop_listening(bool may_have_members) noexcept
	{
		done_.reset();
		if (!ear_.id)
			return;
		if (may_have_members && ear_.outer)
			table_->leave_relay(ear_, native_handle());
		else
			table_->remove(ear_);
		detail::listener last = std::exchange(ear_, {});

		if (!may_have_members || !last.matters_outside(last.heard.refusal))
			last.heard.refusal = 0;
		last.heard.is_unheard &= !last.has_shown && !std::uncaught_exceptions();
		if (!last.has_told && !table_->tell(last.outer, last.heard) &&
		    last.heard.is_unheard)
			detail::terminate_for(last.heard.exception);
	}

	void finish() noexcept
	{
		const std::error_code error = cancel_sync(id());

		chime_release(native_handle(), group_);
		stop_listening(error == std::errc::resource_deadlock_would_occur);
	}

	detail::share<detail::group_done_base> done_;
	mutable detail::listener ear_;
};

} // namespace chime

#endif
