/* SPDX-License-Identifier: MIT */
#include "support/support.h"

#include <regex.h>

SUITE(version);

Test(version, is_three_numbers)
{
	regex_t form;

	cr_assert_eq(regcomp(&form, "^[0-9]+\\.[0-9]+\\.[0-9]+$", REG_EXTENDED), 0);
	cr_expect_eq(regexec(&form, chime_version(), 0, NULL, 0), 0, "%s", chime_version());
	regfree(&form);
}
