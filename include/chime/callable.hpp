/* SPDX-License-Identifier: MIT */
/* Callables as a task's .run, .arg and .done. */
#ifndef CHIME_CALLABLE_HPP
#define CHIME_CALLABLE_HPP

#include "error.hpp"

#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

namespace chime
{

namespace detail
{

template <class F> int call(F &f)
{
	using result = decltype(f());
	static_assert(std::is_void_v<result> || std::is_same_v<result, int>,
		      "a task returns void or int; for a value, use submit()");

	if constexpr (std::is_void_v<result>) {
		f();
		return 0;
	} else {
		return f();
	}
}

/* Each run gets a copy of .arg, so a callable that changes itself cannot travel in it. */
template <class F>
inline constexpr bool fits_in_arg =
	std::conjunction_v<std::bool_constant<sizeof(F) <= sizeof(void *)>,
			   std::is_trivially_copy_constructible<F>,
			   std::is_trivially_destructible<F>, std::is_invocable<const F &>>;

template <class F> void *pack([[maybe_unused]] F f) noexcept
{
	void *arg = nullptr;

	if constexpr (!std::is_empty_v<F>)
		std::memcpy(&arg, std::addressof(f), sizeof(F));
	return arg;
}

template <class F> int run_packed(void *arg) noexcept
{
	alignas(F) unsigned char bytes[sizeof(F)];

	std::memcpy(bytes, &arg, sizeof(F));
	return detail::call(*std::launder(reinterpret_cast<const F *>(bytes)));
}

struct nothing {
	void operator()(std::error_code = {}) const noexcept {}
};

template <class F, class Done, auto ErrorOf = task_error> struct box {
	F f;
	Done on_end;

	template <class G, class H>
	box(G &&g, H &&h) : f(std::forward<G>(g)), on_end(std::forward<H>(h))
	{
	}

	static int run(void *arg) noexcept { return detail::call(static_cast<box *>(arg)->f); }

	static void done(void *arg, chime_id, chime_state end, int result) noexcept
	{
		box *self = static_cast<box *>(arg);

		self->on_end(ErrorOf(end, result));
		delete self;
	}
};

} // namespace detail

} // namespace chime

#endif
