/*
 * Memory with store buffers, for the words that the code writes without a full barrier. SPIN would
 * otherwise show every store to every thread at once. Each thread can have one store on its way,
 * which it sees itself and others do not.
 *
 * A model defines WORDS, numbered from 1, and THREADS, and then declares those threads first.
 */
byte memory[WORDS + 1];
byte held_word[THREADS], held_value[THREADS];

#define thread (_pid - THREADS)
#define load(word) (held_word[thread] == (word) -> held_value[thread] : memory[word])

/* The guard of every locked instruction: this thread's stores have all arrived. */
#define barrier (!held_word[thread])

#define store_release(word, value) \
	d_step { barrier; held_value[thread] = value; held_word[thread] = word }
#define store_with_barrier(word, value) d_step { barrier; memory[word] = value }

active [THREADS] proctype store_buffer() {
end:	do
	:: d_step {
		held_word[_pid];
		memory[held_word[_pid]] = held_value[_pid];
		held_word[_pid] = 0;
		held_value[_pid] = 0
	   }
	od
}

#define min(a, b) ((a) < (b) -> (a) : (b))
#define max(a, b) ((a) > (b) -> (a) : (b))
