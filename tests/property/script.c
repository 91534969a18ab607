/* SPDX-License-Identifier: MIT */
#include "script.h"

static const uint8_t *next;
static size_t left;

void script_open(const uint8_t *data, size_t size)
{
	next = data;
	left = size;
}

bool script_over(void)
{
	return left == 0;
}

static uint8_t take_byte(void)
{
	if (script_over())
		return 0;
	left--;
	return *next++;
}

unsigned int script_below(size_t limit)
{
	return take_byte() % limit;
}

bool script_one_in(unsigned int odds)
{
	return script_below(odds) == odds - 1;
}

void script_read(void *to, size_t size)
{
	uint8_t *bytes = to;

	for (size_t i = 0; i < size; i++)
		bytes[i] = take_byte();
}
