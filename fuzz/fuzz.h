/* SPDX-License-Identifier: MIT */
/* What a harness supplies, to libFuzzer or to replay.c. It aborts on a fault. */
#ifndef FUZZ_H
#define FUZZ_H

#include "property/script.h"
#include "property/trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
