/* SPDX-License-Identifier: MIT */
/* The library's version, which the build supplies. */
#include "chime.h"

const char *chime_version(void)
{
	return CHIME_VERSION;
}
