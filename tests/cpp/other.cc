/* SPDX-License-Identifier: MIT */
/* Code that is built otherwise than the tests, for mixing.hpp. */
#include <chime.hpp>

#ifdef __cpp_exceptions
/* In a plugin that shares no symbols with the tests. */
extern "C" [[gnu::visibility("default")]] void plugin(const chime::executor &group,
						      std::error_code &dropped)
{
	group.post([] { throw 9; });
	dropped = chime::errc::dropped;
}
#else
/* Linked first, so that the linker would prefer its copies of these instances. */
int without_exceptions(const chime::group &group, void (*f)())
{
	const chime::pool pool;

	group.post(f);
	group.post({}, f, chime::detail::nothing());
	pool.submit(f).get();
	return pool.submit([] { return 1; }).get();
}
#endif
