/* SPDX-License-Identifier: MIT */
/* Errors, and the id that carries a refusal. */
#ifndef CHIME_ERROR_HPP
#define CHIME_ERROR_HPP

#include "../chime.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <system_error>

/*
 * The linker keeps one copy of each inline function. So whatever throws or catches, and all that
 * leads to it, has another name in code that is built without exceptions. Types have only one.
 */
#ifdef __cpp_exceptions
#define CHIME_EH_TAG
#define CHIME_TRY try
#define CHIME_CATCH_ALL catch (...)
#else
#define CHIME_EH_TAG [[gnu::abi_tag("no_exceptions")]]
#define CHIME_TRY if (true)
#define CHIME_CATCH_ALL else
#endif

/* For a function whose static data all libraries share, even under -fvisibility=hidden. */
#define CHIME_SHARED [[gnu::visibility("default")]]

namespace chime
{

/* All other errors are errnos. */
enum class errc {
	dropped = 1,	  /* also compares equal to std::errc::operation_canceled */
	member_timed_out, /* from a group: not its own timeout, but one inside it */
};

CHIME_SHARED inline std::error_code make_error_code(errc code) noexcept
{
	struct category : std::error_category {
		const char *name() const noexcept override { return "chime"; }
		std::string message(int value) const override
		{
			return errc(value) == errc::dropped ? "Task dropped" : "A member timed out";
		}
		std::error_condition default_error_condition(int value) const noexcept override
		{
			if (errc(value) == errc::dropped)
				return std::errc::operation_canceled;
			return { value, *this };
		}
	};
	/* Never destroyed, as a static pool drops its tasks during exit(). */
	alignas(category) static unsigned char room[sizeof(category)];
	static const category *const instance = new (room) category;

	return { static_cast<int>(code), *instance };
}

} // namespace chime

template <> struct std::is_error_code_enum<chime::errc> : std::true_type {
};

namespace chime
{

/* By name, since a plugin that shares no symbols with its host has a category of its own. */
inline bool operator==(const std::error_code &error, errc code) noexcept
{
	return errc(error.value()) == code && !std::strcmp(error.category().name(), "chime");
}

inline bool operator==(errc code, const std::error_code &error) noexcept
{
	return error == code;
}

inline bool operator!=(const std::error_code &error, errc code) noexcept
{
	return !(error == code);
}

inline bool operator!=(errc code, const std::error_code &error) noexcept
{
	return !(error == code);
}

namespace detail
{

/* The result of a run that has thrown. */
inline constexpr int threw = -ENOTRECOVERABLE;

/* That of a coroutine's run which stands for a drop. It is no errno. */
inline constexpr int was_dropped = -0x10000;

inline std::error_code error_of(int64_t result) noexcept
{
	if (result >= 0)
		return {};
	return { static_cast<int>(0 - static_cast<uint64_t>(result)), std::generic_category() };
}

inline std::error_code task_error(int end, int result) noexcept
{
	if (end == CHIME_DROPPED || result == was_dropped)
		return errc::dropped;
	return error_of(end == CHIME_CANCELLED ? -ECANCELED : result);
}

inline std::error_code group_error(int end, int result) noexcept
{
	if (result != -ETIMEDOUT)
		return task_error(end, result);
	return end == CHIME_CANCELLED ? error_of(result) : errc::member_timed_out;
}

[[noreturn]] CHIME_EH_TAG inline void raise(const char *what, std::error_code error)
{
#ifdef __cpp_exceptions
	throw std::system_error(error, what);
#else
	std::fprintf(stderr, "%s: %s\n", what, error.message().c_str());
	std::terminate();
#endif
}

/* With @thrown in flight, so that the terminate handler can print it. */
[[noreturn]] CHIME_EH_TAG inline void terminate_for(const std::exception_ptr &thrown) noexcept
{
	CHIME_TRY
	{
		std::rethrow_exception(thrown);
	}
	CHIME_CATCH_ALL
	{
		std::terminate();
	}
}

/*
 * Whether @thrown only passes on a stop request that had this @reason, as the exception from a
 * cancelled future does. That is how such code gives up, and it is no news to anyone.
 */
CHIME_EH_TAG inline bool is_stop([[maybe_unused]] const std::exception_ptr &thrown,
				 [[maybe_unused]] int reason) noexcept
{
#ifdef __cpp_exceptions
	try {
		if (reason)
			std::rethrow_exception(thrown);
	} catch (const std::system_error &error) {
		return error.code() == std::errc::operation_canceled ||
		       error.code() == std::errc(-reason);
	} catch (...) {
	}
#endif
	return false;
}

/* In a handler: sets @thrown, and returns the run's result, which is a stop's reason or `threw`. */
[[gnu::cold]] CHIME_EH_TAG inline int caught(std::exception_ptr &thrown) noexcept
{
	const int reason = chime_stop_reason();

	thrown = std::current_exception();
	return is_stop(thrown, reason) ? reason : threw;
}

} // namespace detail

/* What a scheduling call returns: a task's id, or why it was refused. It owns nothing. */
class task_id
{
public:
	constexpr task_id() noexcept = default;
	constexpr explicit task_id(chime_id id) noexcept : id_(id) {}

	constexpr explicit operator bool() const noexcept { return id_ > 0; }
	std::error_code error() const noexcept { return detail::error_of(id_); }
	constexpr chime_id native_handle() const noexcept { return id_; }

private:
	chime_id id_ = 0;
};

} // namespace chime

#endif
