/* SPDX-License-Identifier: MIT */
/* Whole sequences of calls, against the property test's model. */
#include "fuzz.h"
#include "property/play.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	require(play(data, size) >= 0, "this system refuses the back end in $CHIME_BACKEND");
	return 0;
}
