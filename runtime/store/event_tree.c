/* SPDX-License-Identifier: MIT */
#include "store/event_tree.h"

static uint32_t parents_of(uint32_t count)
{
	return (count + EVENT_FAN - 1) / EVENT_FAN;
}

uint32_t event_tree_size(uint32_t width)
{
	uint32_t size = 0;

	do
		size += width = parents_of(width);
	while (width > 1);
	return size;
}

void event_tree_init(struct event_tree *tree, struct event_node *nodes, uint32_t width)
{
	for (uint32_t row = 0;; row++, nodes += width) {
		width = parents_of(width);
		tree->rows[row] = nodes;
		tree->top = row;
		for (uint32_t i = 0; i < width; i++)
			nodes[i] = (struct event_node){
				.incoming = CHIME_FOREVER,
				.settled = CHIME_FOREVER,
				.parent = width > 1 ? &nodes[width + i / EVENT_FAN] : NULL,
			};
		if (width == 1)
			return;
	}
}
