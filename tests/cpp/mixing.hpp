/* SPDX-License-Identifier: MIT */
/* With other.cc linked in, the rest of the tests show that its build has not displaced theirs. */
#include "harness.hpp"

#include <dlfcn.h>

int without_exceptions(const chime::group &group, void (*f)());

TEST(code_without_exceptions_uses_the_same_objects)
{
	const chime::pool pool;
	const chime::group group(pool);

	CHECK(without_exceptions(group, [] {}) == 1 && !group.join());
}

TEST(a_plugin_with_hidden_symbols_uses_the_same_objects)
{
	void *const library = dlopen(CHIME_TEST_PLUGIN, RTLD_NOW | RTLD_LOCAL);
	const chime::pool pool;
	const chime::group group(pool);
	std::error_code dropped;

	CHECK(library);
	reinterpret_cast<void (*)(const chime::executor &, std::error_code &)>(
		dlsym(library, "plugin"))(group, dropped);
	CHECK(dropped.category() != make_error_code(chime::errc::dropped).category());
	CHECK(dropped == chime::errc::dropped && dropped == std::errc::operation_canceled);
	CHECK(group.join() == std::errc::state_not_recoverable && int_in(group.exception()) == 9);
}
