/* SPDX-License-Identifier: MIT */
/* Numbers and structs for the config fuzzer. */
#include <stdlib.h>
#include <string.h>

#include "config.h"

#define EXTRA 24

int64_t pick_number(void)
{
	static const int64_t edges[] = { CHIME_ZERO, -2,	1,
					 2,	     3,		CHIME_WORKERS_MAX,
					 INT32_MAX,  INT32_MIN, 1 << 20,
					 INT64_MAX,  INT64_MIN };
	int64_t number = 0;

	switch (script_below(8)) {
	case 5:
		return script_below(8);
	case 6:
		return SCRIPT_PICK(edges);
	case 7:
		script_read(&number, sizeof(number));
	}
	return number;
}

static char text[128];

void fill_text(void)
{
	size_t length = script_one_in(4) ? script_below(sizeof(text)) : 0;

	memset(text, 0, sizeof(text));
	script_read(text + sizeof(text) - 1 - length, length);
}

/* NULL, or some of the end of the text, past which ASan sees any byte that is read. */
const char *pick_text(void)
{
	return script_one_in(2) ? &text[sizeof(text) - 1 - script_below(sizeof(text))] : NULL;
}

/* Whole words only: half of a function's address would be the caller's fault. */
static size_t pick_size(size_t known)
{
	return script_one_in(3) ? script_below((known + EXTRA) / 8 + 1) * 8 : known;
}

/* Copies @fields into a block of a random size, and clears those of them that did not fit. */
struct sized resize(void *fields, size_t known)
{
	struct sized input = { .size = pick_size(known) };
	size_t common = input.size < known ? input.size : known;

	input.bytes = calloc(input.size ? input.size : 1, 1);
	require(input.bytes, "out of memory");
	memcpy(input.bytes, fields, common);
	memset((uint8_t *)fields + common, 0, known - common);
	input.too_big = input.size > known && script_one_in(2);
	if (input.too_big)
		input.bytes[known + script_below(input.size - known)] = 1;
	return input;
}

struct sized make_output(void)
{
	struct sized output = { .size = 1 + script_below(128) * 4 + script_below(4) };

	output.bytes = malloc(output.size);
	require(output.bytes, "out of memory");
	memset(output.bytes, 0xff, output.size);
	return output;
}

void check_output(struct sized output, size_t known)
{
	for (size_t i = known; i < output.size; i++)
		require_equal(output.bytes[i], 0);
	free(output.bytes);
}
