/* SPDX-License-Identifier: MIT */
#include "support.h"

static atomic_int recorded_runs;

int record_run(void *arg)
{
	struct record *record = arg;

	if (record->pool && record->runs < RECORDED_RUNS)
		record->ran_at[record->runs] = chime_now(record->pool);
	record->order = ++recorded_runs;
	record->run_thread = pthread_self();
	record->runs++;
	if (record->run_gate)
		gate_pass(record->run_gate);
	return record->action ? record->action(record) : record->returns;
}

void record_done(void *arg, chime_id id, enum chime_state end, int result)
{
	struct record *record = arg;
	struct gate *gate = record->done_gate; /* the record may be gone once it is counted */

	record->id = id;
	record->end = end;
	record->result = result;
	record->done_thread = pthread_self();
	if (record->on_end)
		record->on_end(record);
	record->ends++;
	if (gate)
		gate_pass(gate);
}
