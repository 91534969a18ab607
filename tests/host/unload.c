/* SPDX-License-Identifier: MIT */
/*
 * Loads the shared library, uses it and unloads it, while a thread that used it lives on. That
 * thread's exit, and a fork, then call whatever the library left behind. Not linked with chime.
 */
#include <chime.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(library, function, ...)                                                               \
	((__typeof__(&(function)))find(library, #function))(__VA_ARGS__)

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "unload: %s\n", what);
	exit(1);
}

static void *find(void *library, const char *name)
{
	void *address = dlsym(library, name);

	require(address, name);
	return address;
}

static int mark(void *ran)
{
	*(bool *)ran = true;
	return 0;
}

static void *load_use_and_unload(void *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct chime_config config = { .max_workers = 2 };
	struct chime_pool *pool;
	bool ran = false;

	require(library, dlerror());
	require(!CALL(library, chime_create_sized, &config, sizeof(config), &pool), "no pool");
	require(CALL(library, chime_after, pool, CHIME_MS, mark, &ran) > 0, "no timer");
	require(!CALL(library, chime_shutdown, pool, 0), "no shutdown");
	require(!CALL(library, chime_await_termination, pool, CHIME_FOREVER), "no termination");
	require(!CALL(library, chime_destroy, pool) && ran, "the timer did not run");
	require(!dlclose(library), "dlclose() failed");
	return NULL;
}

static void fork_and_wait(void)
{
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(0);
	require(waitpid(child, &status, 0) == child && !status, "a fork failed");
}

int main(int argc, char **argv)
{
	require(argc == 2, "give the path of libchime.so");
	require(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD), "the library is loaded already");
	for (int round = 0; round < 20; round++) {
		pthread_t thread;

		setenv("CHIME_BACKEND", round % 2 ? "futex" : "auto", 1);
		require(!pthread_create(&thread, NULL, load_use_and_unload, argv[1]), "no thread");
		pthread_join(thread, NULL);
		fork_and_wait();
	}
	return 0;
}
