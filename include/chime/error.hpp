/* SPDX-License-Identifier: MIT */
/* Errors, and the id that carries a refusal. */
#ifndef CHIME_ERROR_HPP
#define CHIME_ERROR_HPP

#include "../chime.h"

#include <cerrno>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <system_error>

namespace chime
{

/* All other errors are errnos. This one also compares equal to std::errc::operation_canceled. */
enum class errc {
	dropped = 1
};

inline std::error_code make_error_code(errc code) noexcept
{
	struct category : std::error_category {
		const char *name() const noexcept override { return "chime"; }
		std::string message(int) const override { return "Task dropped"; }
		std::error_condition default_error_condition(int) const noexcept override
		{
			return std::errc::operation_canceled;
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

namespace detail
{

inline std::error_code error_of(int64_t result) noexcept
{
	if (result >= 0)
		return {};
	return { static_cast<int>(0 - static_cast<uint64_t>(result)), std::generic_category() };
}

inline std::error_code task_error(int end, int result) noexcept
{
	if (end == CHIME_DROPPED)
		return errc::dropped;
	return error_of(end == CHIME_CANCELLED ? -ECANCELED : result);
}

inline std::error_code group_error(int end, int result) noexcept
{
	return result == -ETIMEDOUT ? error_of(result) : task_error(end, result);
}

[[noreturn]] inline void die(const char *what, std::error_code error) noexcept
{
	std::fprintf(stderr, "%s: %s\n", what, error.message().c_str());
	std::terminate();
}

[[noreturn]] inline void raise(const char *what, std::error_code error)
{
#ifdef __cpp_exceptions
	throw std::system_error(error, what);
#else
	die(what, error);
#endif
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
