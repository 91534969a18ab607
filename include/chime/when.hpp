/* SPDX-License-Identifier: MIT */
/*
 * Waiting for several things at once. Each part is a branch of the waiter's own task: they take
 * turns, at each co_await, and none outlives the wait. To run them in parallel, spawn() them, and
 * pass the futures.
 *
 * A part is anything that a chime::task can await, or a callable that returns such a thing.
 */
#ifndef CHIME_WHEN_HPP
#define CHIME_WHEN_HPP

#include "task.hpp"

#include <array>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

namespace chime
{

/* What when_any() gives. */
template <class T> struct winner {
	size_t index;
	T value;
};

namespace detail
{

template <class T> using value_of = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T, class... Rest> struct choice {
	using type =
		std::conditional_t<(std::is_same_v<T, Rest> && ...), T, std::variant<T, Rest...>>;
};

template <class... T> using one_of = typename choice<value_of<T>...>::type;

template <class T> CHIME_EH_TAG value_of<T> take_value(task<T> &work)
{
	if constexpr (std::is_void_v<T>) {
		task_access::take(work);
		return {};
	} else {
		return task_access::take(work);
	}
}

struct part : branch {
	frame *first = nullptr;

	template <class T> CHIME_EH_TAG void set(chime::task<T> &work)
	{
		task_access::check(work);
		task_access::start(work, *this);
		first = &task_access::frame_of(work);
	}
};

/* The first part to throw stops the others, and with @is_race so does the first to end. */
class CHIME_EH_TAG junction final : public suspension
{
public:
	junction(std::span<part> parts, bool is_race) noexcept
	    : parts_(parts), left_(parts.size()), is_race_(is_race)
	{
	}

	/* Returns false if there is nothing to wait for. */
	bool start(branch &on, std::coroutine_handle<> coroutine) noexcept
	{
		on_ = &on;
		for (part &one : parts_) {
			one.parent = this;
			one.stop = on.stop_reason();
			one.is_covered = !on.hears_task();
			on.owner->start(one);
		}
		if (left_)
			on.wait(*this, coroutine);
		return left_ != 0;
	}

	/* Returns the index of the first to end. Throws what the first to fail threw. */
	size_t finish()
	{
		if (failed_)
			std::rethrow_exception(std::exchange(failed_->first->exception, nullptr));
		return winner_ ? static_cast<size_t>(winner_ - parts_.data()) : 0;
	}

private:
	void interrupt() noexcept override { stop_all(on_->stop); }

	void note_end(branch &ended) noexcept override
	{
		part &one = static_cast<part &>(ended);
		const std::exception_ptr &thrown = one.first->exception;

		if (!winner_)
			winner_ = &one;
		if (thrown && !failed_ && !is_stop(thrown, one.stop))
			failed_ = &one;
		if (is_race_ || failed_)
			stop_all(-ECANCELED);
		if (--left_ == 0)
			on_->owner->make_ready(*on_);
	}

	void stop_all(int reason) noexcept
	{
		if (std::exchange(has_stopped_, true))
			return;
		for (part &one : parts_)
			on_->owner->stop(one, reason);
	}

	const std::span<part> parts_;
	branch *on_ = nullptr;
	part *winner_ = nullptr, *failed_ = nullptr;
	size_t left_;
	const bool is_race_;
	bool has_stopped_ = false;
};

struct CHIME_EH_TAG junction_wait : on_branch {
	junction *parts;

	explicit junction_wait(junction &awaited) noexcept : parts(&awaited) {}

	bool await_ready() const noexcept { return false; }
	bool await_suspend(std::coroutine_handle<> self) const noexcept
	{
		return parts->start(*on, self);
	}
	size_t await_resume() const { return parts->finish(); }
};

template <class... T> CHIME_COROUTINE task<std::tuple<value_of<T>...>> all_of(task<T>... work)
{
	std::array<part, sizeof...(T)> parts;
	junction all(parts, false);
	[[maybe_unused]] size_t count = 0;

	(parts[count++].set(work), ...);
	co_await junction_wait(all);
	co_return std::tuple<value_of<T>...>{ detail::take_value(work)... };
}

template <class Value, size_t Index = 0, class T, class... Rest>
CHIME_EH_TAG Value take_winner(size_t index, task<T> &work, task<Rest> &...rest)
{
	if constexpr (sizeof...(Rest) > 0)
		if (index != Index)
			return detail::take_winner<Value, Index + 1>(index, rest...);
	if constexpr (std::is_same_v<Value, value_of<T>>)
		return detail::take_value(work);
	else
		return Value(std::in_place_index<Index>, detail::take_value(work));
}

template <class... T> CHIME_COROUTINE task<winner<one_of<T...>>> any_of(task<T>... work)
{
	std::array<part, sizeof...(T)> parts;
	junction any(parts, true);
	size_t count = 0;

	(parts[count++].set(work), ...);
	const size_t index = co_await junction_wait(any);
	winner<one_of<T...>> first{ index, detail::take_winner<one_of<T...>>(index, work...) };

	co_return first;
}

template <class Work> CHIME_EH_TAG auto as_tasks(std::vector<Work> &work, std::vector<part> &parts)
{
	std::vector<task<result_of<Work>>> tasks;

	tasks.reserve(work.size());
	for (size_t i = 0; i < work.size(); i++)
		parts[i].set(tasks.emplace_back(detail::as_task(std::move(work[i]))));
	return tasks;
}

/* While it lives, its branch is not interrupted. */
class shield
{
public:
	explicit shield(branch &on) noexcept : on_(on) { on_.shields++; }
	shield(const shield &) = delete;
	~shield() { on_.shields--; }

private:
	branch &on_;
};

struct branch_query : on_branch, std::suspend_never {
	branch &await_resume() const noexcept { return *on; }
};

} // namespace detail

/*
 * Gives a std::tuple of the parts' values, with std::monostate for void. If one throws, the others
 * are asked to stop, and that exception comes once they have ended.
 */
template <class... Work> CHIME_EH_TAG auto when_all(Work... work)
{
	return detail::all_of(detail::as_task(std::move(work))...);
}

/* Likewise, with a std::vector for the tuple. */
template <class Work>
CHIME_COROUTINE task<std::vector<detail::value_of<detail::result_of<Work>>>>
when_all(std::vector<Work> work)
{
	std::vector<detail::part> parts(work.size());
	auto tasks = detail::as_tasks(work, parts);
	detail::junction all(parts, false);
	std::vector<detail::value_of<detail::result_of<Work>>> values;

	values.reserve(tasks.size());
	co_await detail::junction_wait(all);
	for (auto &one : tasks)
		values.push_back(detail::take_value(one));
	co_return values;
}

/*
 * Once a part has ended, asks the others to stop, and waits for them. Gives that part's index and
 * value, in a std::variant if the parts' types differ. If any part has thrown, it throws that
 * instead, unless that was a loser's std::system_error for being stopped.
 */
template <class... Work> CHIME_EH_TAG auto when_any(Work... work)
{
	return detail::any_of(detail::as_task(std::move(work))...);
}

/* With no parts, it throws std::errc::invalid_argument. */
template <class Work>
CHIME_COROUTINE task<winner<detail::value_of<detail::result_of<Work>>>>
when_any(std::vector<Work> work)
{
	std::vector<detail::part> parts(work.size());
	auto tasks = detail::as_tasks(work, parts);
	detail::junction any(parts, true);

	if (tasks.empty())
		detail::raise("chime::when_any", detail::error_of(-EINVAL));
	const size_t index = co_await detail::junction_wait(any);
	winner<detail::value_of<detail::result_of<Work>>> first{ index,
								 detail::take_value(tasks[index]) };

	co_return first;
}

/* Awaits @work as if no stop had been asked for: to clean up, or to get a lent buffer back. */
template <class Work> CHIME_COROUTINE task<detail::result_of<Work>> uninterrupted(Work work)
{
	detail::branch &on = co_await detail::branch_query();
	const detail::shield held(on);

	co_return co_await detail::as_task(std::move(work));
}

} // namespace chime

#endif
