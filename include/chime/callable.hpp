/* SPDX-License-Identifier: MIT */
/* Callables as a task's .run, .arg and .done, and where their exceptions go. */
#ifndef CHIME_CALLABLE_HPP
#define CHIME_CALLABLE_HPP

#include "listener.hpp"

#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace chime
{

template <class T = void> class task;

namespace detail
{

template <class T> inline constexpr bool is_task = false;
template <class T> inline constexpr bool is_task<task<T>> = true;

/* What a task shares with a future, a group or a coroutine. The last to let go deletes it. */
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

/* The .arg of its task points to the base. */
template <class State> State *state_of(void *arg) noexcept
{
	return static_cast<State *>(static_cast<shared *>(arg));
}

struct nothing {
	void operator()(std::error_code = {}) const noexcept {}
};

template <class F, class... Args> int call(F &f, Args &&...args)
{
	using result = decltype(f(std::forward<Args>(args)...));
	static_assert(
		std::is_void_v<result> || std::is_same_v<result, int>,
		"it must return void or int; for a value use submit(), for a coroutine spawn()");

	if constexpr (std::is_void_v<result>) {
		f(std::forward<Args>(args)...);
		return 0;
	} else {
		return f(std::forward<Args>(args)...);
	}
}

/* A done takes an error, and may take the exception too. */
template <class Done>
inline constexpr bool takes_exception = !std::is_invocable_v<Done &, std::error_code>;

/* As caught(). The exception goes to the task's group, and needs one unless @has_done. */
[[gnu::cold]] CHIME_EH_TAG inline int caught_for_group(listeners &table, bool has_done) noexcept
{
	news told;
	const int result = caught(told.exception);

	told.is_unheard = !has_done;
	if (result == threw && !table.tell(chime_self_group(), told) && !has_done)
		std::terminate();
	return result;
}

/* ---- In .arg itself. Each run gets a copy, so the callable must not be able to change. ---- */

template <class F> union unborn {
	char none;
	F f;

	constexpr unborn() : none() {}
	constexpr bool can_be_copied() const { return !unborn(*this).none; }
};

template <class F> inline constexpr unborn<F> specimen{};

/* A constant expression may not copy a mutable member. g++ 12 does not enforce that. */
template <class F, class = void> struct has_mutable_member : std::true_type {
};
template <class F>
struct has_mutable_member<F, std::enable_if_t<specimen<F>.can_be_copied()>> : std::false_type {
};

template <class F, class = void> struct has_one_call_operator : std::false_type {
};
template <class F>
struct has_one_call_operator<F, std::void_t<decltype(&F::operator())>> : std::true_type {
};

/* Hence a class with data must be a lambda, as far as one can tell. */
template <class F>
struct is_immutable
    : std::disjunction<std::is_empty<F>, std::is_pointer<F>,
		       std::conjunction<std::negation<std::is_copy_assignable<F>>,
					std::negation<std::is_aggregate<F>>,
					has_one_call_operator<F>, std::is_invocable<const F &>,
					std::negation<has_mutable_member<F>>>> {
};
template <class F> struct is_immutable<std::reference_wrapper<F>> : std::true_type {
};

template <class F>
inline constexpr bool fits_in_arg =
	std::conjunction_v<std::bool_constant<sizeof(F) <= sizeof(void *)>,
			   std::is_trivially_copy_constructible<F>,
			   std::is_trivially_destructible<F>, is_immutable<F>>;

template <class F> void *pack([[maybe_unused]] F f) noexcept
{
	void *arg = nullptr;

	if constexpr (!std::is_empty_v<F>)
		std::memcpy(&arg, std::addressof(f), sizeof(F));
	return arg;
}

template <class F> int call_packed(void *arg)
{
	alignas(F) unsigned char bytes[sizeof(F)];

	std::memcpy(bytes, &arg, sizeof(F));
	return detail::call(*std::launder(reinterpret_cast<F *>(bytes)));
}

template <class F> CHIME_EH_TAG int run_packed(void *arg) noexcept
{
	CHIME_TRY
	{
		return detail::call_packed<F>(arg);
	}
	CHIME_CATCH_ALL
	{
		return caught_for_group(listeners::own(), false);
	}
}

/* One that must go on the heap after all, in a box that all types share. */
struct packed {
	int (*call)(void *);
	void *arg;

	int operator()() const { return call(arg); }
};

/* ---- On the heap ---- */

template <class F, class Done> struct box {
	F f;
	Done on_end;
	listeners *const table;
	std::conditional_t<takes_exception<Done>, std::exception_ptr, nothing> thrown;

	template <class G, class H>
	box(G &&g, H &&h, listeners *its_table)
	    : f(std::forward<G>(g)), on_end(std::forward<H>(h)), table(its_table)
	{
	}

	CHIME_EH_TAG static int run(void *arg) noexcept
	{
		box *const self = static_cast<box *>(arg);

		self->thrown = {};
		CHIME_TRY
		{
			return detail::call(self->f);
		}
		CHIME_CATCH_ALL
		{
			if constexpr (takes_exception<Done>)
				return caught(self->thrown);
			else
				return caught_for_group(*self->table,
							!std::is_same_v<Done, nothing>);
		}
	}

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		box *const self = static_cast<box *>(arg);

		if constexpr (takes_exception<Done>)
			self->on_end(task_error(end, result), std::move(self->thrown));
		else
			self->on_end(task_error(end, result));
		delete self;
	}
};

} // namespace detail

} // namespace chime

#endif
